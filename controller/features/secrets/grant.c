#include "controller/features/secrets/grant.h"

#include "controller/base/database.h"
#include "controller/base/mask.h"
#include "controller/base/secrets.h"
#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/dns/name.h"

#include <ctype.h>

#define PREFIX "env:"
#define NAME_MAX_LENGTH 64
#define HOSTS_MAX 16
#define GRANTS_MAX 64 /* in one scope */
#define HTTPS_PORT 443
#define PLACEHOLDER_DIGITS 32

/* With a placeholder in one of these, commands would not run, or would trust nobody. */
#define RESERVED_NAMES                                                                             \
    "PATH,HOME,SHELL,USER,TERM,PWD,IFS,ENV,BASH_ENV,LANG,TMPDIR,LD_*,*_PROXY,SSL_CERT_*,"          \
    "*_CA_BUNDLE,NODE_EXTRA_CA_CERTS,PIP_CERT,GIT_SSL_CAINFO,JAVA_TOOL_OPTIONS"

static char *entry_name(const char *scope, const char *name)
{
    return xasprintf(PREFIX "%s:%s", scope, name);
}

static cJSON *grant_from_entry(const cJSON *entry)
{
    struct slice name = slice_of(json_get_string(entry, "name") + strlen(PREFIX)), scope = {0};
    struct slice rest = slice_of(json_get_string(entry, "endpoint")), host;
    cJSON *hosts = cJSON_CreateArray();

    slice_split(&name, ':', &scope);
    while (slice_split(&rest, ',', &host))
        cJSON_AddItemToArray(hosts, json_text(host));
    return JSON_OF({"name", json_text(name)}, {"scope", json_text(scope)}, {"hosts", hosts},
                   {"store", json_string(json_get_string(entry, "store"))});
}

static const cJSON *find_by_name(const cJSON *grants, const char *name)
{
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        if (streq(json_get_string(grant, "name"), name))
            break;
    return grant;
}

/* Appends those of a scope, but for names that are there already. */
static void add_scope(cJSON *grants, const char *scope)
{
    AUTO_FREE char *prefix = entry_name(scope, "");
    AUTO_JSON cJSON *entries = secrets_list(prefix);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries)
        if (!find_by_name(grants, json_get_string(entry, "name") + strlen(prefix)))
            cJSON_AddItemToArray(grants, grant_from_entry(entry));
}

cJSON *grants_list(void)
{
    AUTO_JSON cJSON *entries = secrets_list(PREFIX);
    cJSON *grants = cJSON_CreateArray();
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries)
        cJSON_AddItemToArray(grants, grant_from_entry(entry));
    return grants;
}

const char *grants_obstacle(const struct record *record)
{
    return record->kind == KIND_ATTACHED           ? "is an attached machine"
           : record->network == NETWORK_NONE       ? "has no network"
           : record->profile == PROFILE_PRIVILEGED ? "is privileged, and so has no fence"
                                                   : NULL;
}

cJSON *grants_of(const struct record *record)
{
    cJSON *grants = cJSON_CreateArray();

    if (!grants_obstacle(record)) {
        add_scope(grants, record->id);
        add_scope(grants, GRANT_FOR_ALL);
    }
    return grants;
}

void grants_add_hosts(const struct record *record, cJSON *hosts)
{
    AUTO_JSON cJSON *grants = grants_of(record);
    const cJSON *grant, *host;

    cJSON_ArrayForEach(grant, grants)
        cJSON_ArrayForEach(host, json_get(grant, "hosts"))
            if (!json_array_has(hosts, json_as_string(host)))
                json_append_string(hosts, json_as_string(host));
}

bool grant_covers(const cJSON *grant, const char *host, uint16_t port)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(grant, "hosts")) {
        struct slice its_port = slice_of(json_as_string(each)), pattern;

        if (slice_split(&its_port, ':', &pattern) &&
            slice_to_int(its_port, port, port, &(int64_t){0}) == 0 &&
            dns_name_matches(pattern, host))
            return true;
    }
    return false;
}

/* No workstation is told the instance, so a program there cannot guess one that it was not given.
 */
char *grant_placeholder(const cJSON *grant)
{
    AUTO_FREE char *seed = xasprintf("%s:%s", database_instance(), json_get_string(grant, "name"));
    char digits[SHA256_HEX_SIZE];

    digest_sha256_hex(slice_of(seed), digits);
    return xasprintf("berth-placeholder-%.*s", PLACEHOLDER_DIGITS, digits);
}

static char *entry_name_of(const cJSON *grant)
{
    return entry_name(json_get_string(grant, "scope"), json_get_string(grant, "name"));
}

int grant_value(const cJSON *grant, char **value, struct error *err)
{
    AUTO_FREE char *name = entry_name_of(grant);
    AUTO_BUF struct buf hosts = {0};
    const cJSON *host;

    cJSON_ArrayForEach(host, json_get(grant, "hosts"))
        buf_printf(&hosts, "%s%s", hosts.len ? "," : "", json_as_string(host));
    int r = secrets_get(name, buf_string(&hosts), value, err);
    if (r == 0)
        mask_add_secret(*value);
    return r;
}

int grant_check_name(const char *name, struct error *err)
{
    if (!*name || isdigit((unsigned char)*name) || strlen(name) > NAME_MAX_LENGTH ||
        name[strspn(name, LETTERS_AND_DIGITS "_")])
        return error_set(err, EINVAL,
                         "a secret is named like a variable, with up to %d letters, digits and "
                         "underscores, as in OPENAI_API_KEY; or mcp:SERVER:KEY, for an MCP server. "
                         "Its value comes from standard input",
                         NAME_MAX_LENGTH);
    if (settings_list_has(RESERVED_NAMES, name))
        return error_set(err, EINVAL, "commands need %s for themselves; choose another name", name);
    return 0;
}

int grant_parse_host(struct slice typed, struct buf *spelling, struct error *err)
{
    struct slice rest = typed, address = {0}, name = {0};
    char pattern[DNS_NAME_SIZE];
    int64_t port = HTTPS_PORT;

    if (slice_eat(&rest, "https://"))
        slice_split(&rest, '/', &address);
    else if (slice_contains(address = rest, "://"))
        return error_set(err, EINVAL, "cannot use \"%.*s\": a secret is sent only over HTTPS",
                         SLICE_ARG(typed));
    slice_split(&address, ':', &name);
    if (!dns_pattern_parse(name, pattern) ||
        (address.len && slice_to_int(address, 1, UINT16_MAX, &port) < 0))
        return error_set(err, EINVAL,
                         "cannot use \"%.*s\" as a host: write a name and no address, such as "
                         "api.example.com, *.example.com or api.example.com:8443",
                         SLICE_ARG(typed));
    if (strchr(pattern, '*') && strchr(pattern, '.') == strrchr(pattern, '.'))
        return error_set(err, EINVAL, "cannot use \"%s\": anybody could have such a host", pattern);
    return buf_printf(spelling, "%s:%d", pattern, (int)port);
}

static int parse_hosts(const cJSON *hosts, struct buf *list, struct error *err)
{
    int count = cJSON_GetArraySize(hosts), r = 0;
    const cJSON *host;

    if (count < 1 || count > HOSTS_MAX)
        return error_set(err, EINVAL, "a secret needs from 1 to %d hosts", HOSTS_MAX);
    cJSON_ArrayForEach(host, hosts) {
        buf_puts(list, list->len ? "," : "");
        r = r ?: grant_parse_host(slice_of(json_as_string(host)), list, err);
    }
    return r;
}

static int check_value(const char *value, struct error *err)
{
    if (!value || !*value || strlen(value) > GRANT_VALUE_MAX)
        return error_set(err, EINVAL, "a secret for a host is text of 1 to %zu bytes",
                         GRANT_VALUE_MAX);
    for (; *value; value++)
        if (iscntrl((unsigned char)*value))
            return error_set(err, EINVAL,
                             "the value has a line break or a control character, which no header "
                             "can hold; give only the key");
    return 0;
}

int grant_set(const char *scope, const char *name, const cJSON *hosts, const char *value,
              cJSON **grant, struct error *err)
{
    AUTO_FREE char *entry = entry_name(scope, name);
    AUTO_JSON cJSON *before = cJSON_CreateArray(), *after = cJSON_CreateArray();
    AUTO_BUF struct buf list = {0};

    int r = grant_check_name(name, err) ?: parse_hosts(hosts, &list, err) ?: check_value(value, err);
    if (r < 0)
        return r;
    add_scope(before, scope);
    if (!find_by_name(before, name) && cJSON_GetArraySize(before) >= GRANTS_MAX)
        return error_set(err, E2BIG, "there are %d such secrets already; remove one", GRANTS_MAX);
    mask_add_secret(value);
    if ((r = secrets_set(entry, buf_string(&list), value, false, err)) < 0)
        return r;
    add_scope(after, scope);
    *grant = cJSON_Duplicate(find_by_name(after, name), true);
    return 0;
}

int grant_remove(const cJSON *grant, struct error *err)
{
    AUTO_FREE char *name = entry_name_of(grant);

    return secrets_remove(name, err);
}

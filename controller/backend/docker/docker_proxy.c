#include "controller/backend/docker/docker_proxy.h"

#include "controller/backend/docker/engine_dial.h"
#include "controller/base/findings.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "lib/base/log.h"
#include "lib/protocol/proxy.h"

/* The Docker CLI reads a key in any letter case, and takes an empty value for none. */
static const char *value_of(const cJSON *proxies, const char *key)
{
    const cJSON *member;

    cJSON_ArrayForEach(member, proxies)
        if (slice_is_any_case(slice_of(member->string), key) &&
            slice_of(json_as_string(member)).len)
            return json_as_string(member);
    return NULL;
}

static void offer(cJSON *env, const char *name, const char *value)
{
    AUTO_FREE char *prefix = xasprintf("%s=", name), *assignment = xasprintf("%s%s", prefix, value);
    const cJSON *given;

    cJSON_ArrayForEach(given, env)
        if (skip_prefix(json_as_string(given) ?: "", prefix))
            return;
    json_append_string(env, assignment);
}

/* No proxy can reach the container's own loopback, where its servers and the MCP gateway are. */
static char *with_loopback(const char *exempt)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    AUTO_BUF struct buf list = {0};

    buf_puts(&list, exempt ?: "");
    for (size_t i = 0; i < ARRAY_SIZE(loopback); i++)
        if (!settings_list_has(exempt ?: "", loopback[i]))
            buf_printf(&list, "%s%s", list.len ? "," : "", loopback[i]);
    return xstrdup(buf_string(&list));
}

/* USER:PASSWORD, within the address; or SLICE_NONE. */
static struct slice credentials_in(const char *address)
{
    const char *scheme = strstr(address, "://"), *at = strrchr(address, '@');
    const char *user = scheme ? scheme + strlen("://") : address;

    return at && at >= user ? SLICE(user, (size_t)(at - user)) : SLICE_NONE;
}

/* It speaks only to proxies of plain HTTP, and is sent only IPv4. */
static bool filter_signs_in_to(const char *address)
{
    struct slice credentials = credentials_in(address);

    return credentials.data && credentials.data[credentials.len + 1] != '[' &&
           (credentials.data == address || strncasecmp(address, "http:", strlen("http:")) == 0);
}

static bool is_locked_out(const char *address)
{
    return credentials_in(address).data && !filter_signs_in_to(address) &&
           !settings.share_proxy_password;
}

static char *as_given_to_server(const char *key, const char *address)
{
    if (!address || !credentials_in(address).data || settings.share_proxy_password)
        return xstrdup(address);
    log_line("MCP servers in images go without Docker's %s, since they could reveal its password; "
             "BERTH_SHARE_PROXY_PASSWORD=true gives it to them",
             key);
    return NULL;
}

static char *as_given(const char *key, const char *address, enum proxy_user user)
{
    if (user == PROXY_FOR_SERVER)
        return as_given_to_server(key, address);
    if (!address || user == PROXY_FOR_UNFENCED ||
        !(filter_signs_in_to(address) || is_locked_out(address)))
        return xstrdup(address);

    struct slice credentials = credentials_in(address);
    return xasprintf("%.*s%s", (int)(credentials.data - address), address,
                     credentials.data + credentials.len + 1);
}

void docker_proxy_check(cJSON *findings)
{
    AUTO_JSON cJSON *addresses = docker_proxy_addresses();
    const cJSON *address;

    cJSON_ArrayForEach(address, addresses)
        if (is_locked_out(json_as_string(address)))
            found_warning(findings, "proxy",
                          "give it an http:// address, by name or IPv4; or let programs inside "
                          "read the password, with BERTH_SHARE_PROXY_PASSWORD=true",
                          "workstations get Docker's %s without its password, which Berth cannot "
                          "add for them",
                          address->string);
}

bool docker_proxy_needs_filter(const cJSON *addresses)
{
    const cJSON *address;

    cJSON_ArrayForEach(address, addresses)
        if (filter_signs_in_to(json_as_string(address)))
            return true;
    return false;
}

void docker_proxy_add(cJSON *env, enum proxy_user user)
{
    AUTO_JSON cJSON *proxies = engine_proxies();
    bool any = false;

    for (size_t i = 0; i < PROXY_SETTINGS; i++) {
        const struct proxy_setting *setting = &proxy_settings[i];
        const char *given = value_of(proxies, setting->key);
        AUTO_FREE char *value = any && i == PROXY_EXEMPTIONS ? with_loopback(given)
                                                             : as_given(setting->key, given, user);

        if (!value)
            continue;
        offer(env, setting->upper_case, value);
        offer(env, setting->lower_case, value);
        any = true;
    }
}

cJSON *docker_proxy_addresses(void)
{
    AUTO_JSON cJSON *proxies = engine_proxies();
    cJSON *addresses = cJSON_CreateObject();

    for (size_t i = 0; i < PROXY_SETTINGS; i++)
        if (value_of(proxies, proxy_settings[i].key))
            json_set_string(addresses, proxy_settings[i].key,
                            value_of(proxies, proxy_settings[i].key));
    return addresses;
}

static void hide_password(const char *address)
{
    struct slice found = credentials_in(address);

    if (!found.data)
        return;
    AUTO_FREE char *credentials = slice_to_string(found);
    const char *colon = strchr(credentials, ':');
    mask_add_secret(credentials);
    if (colon)
        mask_add_secret(colon + 1);
}

void docker_proxy_hide_credentials(void)
{
    AUTO_JSON cJSON *proxies = engine_proxies();
    const cJSON *member;

    cJSON_ArrayForEach(member, proxies)
        hide_password(json_as_string(member) ?: "");
}

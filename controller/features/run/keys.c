/*
 * A secret that the owner has set is never replaced. To tell those from the ones that were taken
 * from the environment, <data>/run-keys/ID/NAME has a digest of each that was.
 */
#include "controller/features/run/keys.h"

#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/client/client.h"
#include "controller/features/run/assistant.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/base/tree.h"
#include "lib/dns/name.h"

#include <fcntl.h>

#define NOTE_VERSION "v1 "
#define NOTE_MAX 256

struct provision {
    const struct cli *cli;
    const struct folder_workspace *workspace;
    const char *host;
    const cJSON *secrets;
};

char *keys_host(const cJSON *assistant)
{
    AUTO_URL struct url url = {0};
    char name[DNS_NAME_SIZE];

    if (!assistant_url(assistant) || url_parse(assistant_url(assistant), &url, IGNORE_ERROR) < 0 ||
        !url.secure || !dns_pattern_parse(slice_of(url.host), name) || strchr(name, '*'))
        return NULL;
    const char *port = strchr(url.origin + strlen("https://"), ':');
    return xasprintf("%s%s", name, port ?: ":443");
}

int keys_check(const cJSON *assistant, struct error *err)
{
    const char *source = json_get_string(assistant, "urlVariable");
    AUTO_FREE char *host = keys_host(assistant);
    AUTO_URL struct url url = {0};
    const cJSON *key;

    if (!assistant_getenv(source))
        source = "the definition's \"url\"";
    int r = assistant_url(assistant) ? url_parse(assistant_url(assistant), &url, err) : 0;
    if (r < 0)
        return error_wrap(err, r, "cannot use %s", source);
    cJSON_ArrayForEach(key, json_get(assistant, "keys"))
        if (!host && assistant_getenv(key->valuestring))
            return error_set(err, EINVAL,
                             "%s can be kept outside only for a host that has HTTPS and a name, "
                             "and %s is %s; change that, or unset the key",
                             key->valuestring, source, url.origin);
    return 0;
}

static char *notes_of(const char *id)
{
    return xasprintf("%s/run-keys/%s", settings.data_dir, id);
}

void keys_forget(const char *id)
{
    AUTO_FREE char *notes = notes_of(id);

    tree_remove(AT_FDCWD, notes);
}

/* A workspace's own hides one that is for all. */
static const cJSON *find_secret(const struct provision *provision, const char *name)
{
    const cJSON *secret, *for_all = NULL;

    cJSON_ArrayForEach(secret, provision->secrets) {
        if (!streq(json_get_string(secret, "name"), name))
            continue;
        if (streq(json_get_string(secret, "workspaceId"), provision->workspace->id))
            return secret;
        if (json_get_bool(secret, "all", false))
            for_all = secret;
    }
    return for_all;
}

static bool covers(const cJSON *secret, const char *host)
{
    struct slice port = slice_of(host), name = {0};
    const cJSON *each;

    slice_split(&port, ':', &name);
    AUTO_FREE char *wanted = slice_to_string(name);
    cJSON_ArrayForEach(each, json_get(secret, "hosts")) {
        struct slice its_port = slice_of(json_as_string(each)), pattern;

        if (slice_split(&its_port, ':', &pattern) && slice_equal(its_port, port) &&
            dns_name_matches(pattern, wanted))
            return true;
    }
    return false;
}

static int set_secret(const struct provision *provision, const char *name, struct error *err)
{
    AUTO_JSON cJSON *result = NULL;
    AUTO_JSON cJSON *params = JSON_OF(
        {"name", json_string(name)}, {"value", json_text(slice_trim(slice_of(getenv(name))))},
        {"hosts", json_strings((const char *[]){provision->host, NULL})},
        {"workspace", json_string(provision->workspace->id)});
    AUTO_STREAM struct stream *daemon = NULL;
    const cJSON *note;

    int r = client_connect(provision->cli, &(struct client_session){0}, &daemon, err)
                ?: rpc_call(daemon, "berth/secrets/set", params, &result, err);
    if (r < 0)
        return error_wrap(err, r, "cannot keep %s outside, so nothing was started", name);
    log_line("%s stays outside, as a secret of %s for %s.", name, provision->workspace->name,
             provision->host);
    cJSON_ArrayForEach(note, json_get(result, "notes"))
        log_line("%s", json_as_string(note));
    return 0;
}

/* Returns 1 if the workspace has that key from the environment; 0 if `secret` is the owner's. */
static int take_from_environment(const struct provision *provision, const char *name,
                                 const cJSON *secret, struct error *err)
{
    AUTO_FREE char *notes = notes_of(provision->workspace->id);
    AUTO_FREE char *path = xasprintf("%s/%s", notes, name);
    AUTO_FREE char *bound =
        xasprintf("%s %s %s", provision->workspace->id, provision->host, getenv(name));
    AUTO_BUF struct buf noted = BUF_LIMITED(NOTE_MAX);
    char note[sizeof(NOTE_VERSION) + SHA256_HEX_SIZE] = NOTE_VERSION;

    digest_sha256_hex(slice_of(bound), note + strlen(NOTE_VERSION));
    bool was_taken = fs_read(path, &noted, IGNORE_ERROR) == 0;
    if (secret && (!was_taken || json_get_bool(secret, "all", false)))
        return 0;
    if (secret && slice_is(buf_slice(&noted), note))
        return 1;

    /* An empty note comes first, so that a kill leaves no secret that seems the owner's. */
    int r = fs_mkdirs(notes, 0700, err) ?: fs_replace(path, slice_of(""), 0600, err);
    return r ?: set_secret(provision, name, err) ?: fs_replace(path, slice_of(note), 0600, err) ?: 1;
}

/* Returns 1 if the variable will have a placeholder that works. */
static int provide(const struct provision *provision, const char *name, struct error *err)
{
    const cJSON *secret = find_secret(provision, name);

    int r = assistant_getenv(name) ? take_from_environment(provision, name, secret, err) : 0;
    if (r != 0 || !secret)
        return r;
    if (assistant_getenv(name))
        log_line("%s is the secret that you have set, and not the one in this shell.", name);
    if (covers(secret, provision->host))
        return 1;
    log_line("The secret %s is not for %s. To send it there, run `berth secret set %s --host %s "
             "--workspace %s`.",
             name, provision->host, name, provision->host, provision->workspace->name);
    return 0;
}

int keys_provide(const struct cli *cli, const cJSON *assistant,
                 const struct folder_workspace *workspace, const char **key, struct error *err)
{
    const cJSON *names = json_get(assistant, "keys"), *name;
    AUTO_FREE char *host = names ? keys_host(assistant) : NULL;
    AUTO_JSON cJSON *secrets = NULL;

    *key = NULL;
    if (!host)
        return 0;
    int r = client_call_tool(cli, "admin_secrets", NULL, &secrets, err);
    if (r < 0)
        return r;
    const struct provision provision = {cli, workspace, host, secrets};
    cJSON_ArrayForEach(name, names) {
        if ((r = provide(&provision, name->valuestring, err)) < 0)
            return r;
        if (r == 1 && !*key)
            *key = name->valuestring;
    }
    if (!*key)
        log_line("There is no %s in this shell or among the secrets. If you log in instead, that "
                 "login lives inside %s, where any program can read it.",
                 names->child->valuestring, workspace->name);
    return 0;
}

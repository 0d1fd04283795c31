#include "agent/system/system.h"

#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/json/json.h"
#include "lib/protocol/proxy.h"

#define CONFIG_MAX (4 * MIB)

/* A copy of what was last written as "default", under a name that is no engine's address. */
#define OUR_ENTRY "berth"

static cJSON *proxies_in_environment(void)
{
    AUTO_JSON cJSON *proxies = cJSON_CreateObject();

    for (size_t i = 0; i < PROXY_SETTINGS; i++)
        if (slice_of(getenv(proxy_settings[i].upper_case)).len)
            json_set_string(proxies, proxy_settings[i].key, getenv(proxy_settings[i].upper_case));
    return proxies->child ? TAKE_PTR(proxies) : NULL;
}

static bool same(const cJSON *a, const cJSON *b)
{
    return a == b || cJSON_Compare(a, b, true);
}

/* Returns whether that changed anything. NULL takes them out. */
static bool set_proxies(cJSON *config, const cJSON *wanted)
{
    static const char *const names[] = {"default", OUR_ENTRY};
    cJSON *entries = json_get(config, "proxies");
    const cJSON *current = json_get(entries, "default");

    if (same(current, wanted) || (current && !same(current, json_get(entries, OUR_ENTRY))))
        return false;
    if (!cJSON_IsObject(entries))
        json_set(config, "proxies", entries = cJSON_CreateObject());
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (wanted)
            json_set(entries, names[i], cJSON_Duplicate(wanted, true));
        else
            cJSON_DeleteItemFromObjectCaseSensitive(entries, names[i]);
    }
    return true;
}

static int update(const char *folder, const cJSON *wanted, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/config.json", folder), *real = realpath(path, NULL);
    AUTO_BUF struct buf old = BUF_LIMITED(CONFIG_MAX), text = {0};
    AUTO_JSON cJSON *config = NULL;

    int r = fs_read_optional(path, &old, err)
                ?: json_parse(old.len ? buf_slice(&old) : slice_of("{}"), &config, err);
    if (r < 0 || !cJSON_IsObject(config) || !set_proxies(config, wanted))
        return r;
    json_print(&text, config);
    return fs_mkdirs(folder, 0700, err) ?: fs_replace(real ?: path, buf_slice(&text), 0600, err);
}

void docker_proxy_share(void)
{
    AUTO_FREE char *folder = xasprintf("%s/.docker", getenv("HOME") ?: "");
    AUTO_JSON cJSON *wanted = geteuid() == 0 ? proxies_in_environment() : NULL;
    struct error err;

    if (update(folder, wanted, &err) < 0 && wanted)
        log_line("containers get no proxy from %s/config.json: %s", folder, err.message);
}

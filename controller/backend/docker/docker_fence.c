#include "controller/backend/docker/docker_fence.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_filter.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_host.h"
#include "controller/backend/docker/docker_proxy.h"
#include "controller/backend/fence.h"
#include "controller/base/settings.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/outer.h"
#include "lib/protocol/proxy.h"

/* Others have a network stack of their own, whose packets pass no rule in the container's. */
#define PLAIN_RUNTIMES "runc,crun,youki,nvidia"

enum fencing {
    FENCING_NOT_NEEDED,
    FENCING_BY_OUTER,
    FENCING_BY_HELPER,
    FENCING_MISSING,
};

/* Init is started from a second mount of the bundle, to which no link in the image can lead. */
static void move_init(cJSON *config)
{
    cJSON *mounts = json_get(json_get(config, "HostConfig"), "Mounts"), *mount, *bundle = NULL;
    char digits[OUTER_FOLDER_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    cJSON_ArrayForEach(mount, mounts)
        if (streq(json_get_string(mount, "Target"), BUNDLE_DIR))
            bundle = mount;
    bundle = cJSON_Duplicate(bundle, true);
    json_set_format(bundle, "Target", FENCE_FOLDER_PREFIX "%s", digits);
    cJSON_AddItemToArray(mounts, bundle);

    AUTO_FREE char *init = xasprintf(FENCE_FOLDER_PREFIX "%s/berth-init", digits);
    json_set(config, "Entrypoint", cJSON_CreateStringArray((const char *[]){init}, 1));
}

static bool takes_helper(const struct record *record)
{
    return record->profile == PROFILE_HARDENED &&
           (!record->runtime || settings_list_has(PLAIN_RUNTIMES, record->runtime));
}

bool docker_fence_is_possible(const struct record *record)
{
    return takes_helper(record) || record_has_outer(record);
}

int docker_fence_configure(const struct record *record, cJSON *config, struct error *err)
{
    bool by_helper = takes_helper(record);

    /* With no fence to wait for, init still watches the disk. */
    if (by_helper && (record->network != NETWORK_NONE || record->image_pinned))
        move_init(config);
    if (record->network == NETWORK_NONE || !docker_fence_is_possible(record))
        return fence_do_without(record, err);
    if (by_helper)
        json_append_string(json_get(config, "Env"), FENCE_AWAIT_VARIABLE "=1");
    return docker_host_name_it(json_get(config, "HostConfig"), err);
}

static enum fencing fencing_of(const cJSON *details)
{
    const char *program = json_get_string(details, "Path") ?: "";

    if (streq(json_get_string(json_get(details, "HostConfig"), "NetworkMode"), "none"))
        return FENCING_NOT_NEEDED;
    return skip_prefix(program, OUTER_FOLDER_PREFIX)   ? FENCING_BY_OUTER
           : skip_prefix(program, FENCE_FOLDER_PREFIX) ? FENCING_BY_HELPER
                                                       : FENCING_MISSING;
}

bool docker_fence_is_missing(const cJSON *details)
{
    return fencing_of(details) == FENCING_MISSING;
}

static int inspect(const struct record *record, cJSON **details, struct error *err)
{
    return docker_container_call("GET", record->id, record->generation, "/json", NULL, details,
                                 err);
}

static const char *network_of(const cJSON *details)
{
    const char *network = NULL;
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(json_get(details, "Config"), "Env"))
        network = skip_prefix(json_as_string(each) ?: "", FENCE_NETWORK_VARIABLE "=") ?: network;
    return network;
}

static int add_rules(const struct record *record, const cJSON *details, cJSON *command,
                     struct error *err)
{
    AUTO_JSON cJSON *proxies = docker_proxy_addresses();
    AUTO_JSON cJSON *exempt =
        cJSON_DetachItemFromObjectCaseSensitive(proxies, proxy_settings[PROXY_EXEMPTIONS].key);
    AUTO_FREE char *host = NULL;

    int r = docker_host_addresses(&host, err);
    const struct fence_site site = {.host = host,
                                    .proxies = proxies,
                                    .signs_in = docker_proxy_needs_filter(proxies),
                                    .no_proxy = json_as_string(exempt),
                                    .network = network_of(details)};
    return r ?: fence_rules(record, &site, command, err);
}

/* Appends the words that come before the rules. */
static void begin_fence(const cJSON *details, cJSON *command)
{
    const char *user = json_get_string(json_get(details, "Config"), "User") ?: "";

    if (fencing_of(details) == FENCING_BY_OUTER) {
        json_append_string(command, json_get_string(details, "Path"));
        json_append_string(command, "fence");
    } else {
        json_append_string(command, BUNDLE_OUTER);
        json_append_string(command, "fence-and-release");
        cJSON_AddItemToArray(command, json_text(SLICE(user, strcspn(user, ":"))));
    }
}

static int run_command(const struct record *record, const cJSON *details, const cJSON *command,
                       struct buf *output, struct error *err)
{
    AUTO_JSON cJSON *host = cJSON_CreateObject();

    if (fencing_of(details) == FENCING_BY_OUTER)
        return docker_helper_exec(record, command, output, err);
    json_set_format(host, "NetworkMode", "container:%s", json_get_string(details, "Id"));
    json_append_string(cJSON_AddArrayToObject(host, "CapAdd"), "NET_ADMIN");

    /* SELinux would keep it from init's socket. */
    json_append_string(cJSON_AddArrayToObject(host, "SecurityOpt"), "label=disable");
    return docker_helper_run(command, host, output, err);
}

static int set_fence(const struct record *record, const cJSON *details, struct error *err)
{
    AUTO_JSON cJSON *command = cJSON_CreateArray();
    AUTO_BUF struct buf output = {0};

    begin_fence(details, command);
    int r = add_rules(record, details, command, err);
    if (r == 0 && fencing_of(details) == FENCING_BY_HELPER && fence_needs_filter(command))
        r = docker_filter_start(record, details, err);
    return r ?: run_command(record, details, command, &output, err);
}

int docker_fence_begin_command(const struct record *record, cJSON *command, struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    int r = inspect(record, &details, err);
    const char *program = json_get_string(details, "Path") ?: "";
    if (r == 0 && fencing_of(details) == FENCING_BY_HELPER &&
        (r = set_fence(record, details, err)) < 0)
        return error_wrap(err, r, "cannot set its fence, without which only network none runs");
    if (r < 0)
        return r;

    if (fencing_of(details) == FENCING_BY_OUTER) {
        begin_fence(details, command);
        r = add_rules(record, details, command, err);
        json_append_string(command, "--");
    } else if (skip_prefix(program, OUTER_FOLDER_PREFIX)) {
        json_append_string(command, program);
        json_append_string(command, "enter");
    }
    return r;
}

static int inspect_fenced(const struct record *record, cJSON **details, struct error *err)
{
    int r = inspect(record, details, err);

    if (r < 0 || fencing_of(*details) == FENCING_BY_OUTER ||
        fencing_of(*details) == FENCING_BY_HELPER)
        return r;
    return error_set(err, ENOTSUP, "%s has no %s", record->name,
                     docker_fence_is_missing(*details) ? "fence" : "network");
}

int docker_fence_set(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    return inspect_fenced(record, &details, err) ?: set_fence(record, details, err);
}

int docker_fence_take_log(const struct record *record, struct buf *report, struct error *err)
{
    AUTO_JSON cJSON *details = NULL, *command = cJSON_CreateArray();

    int r = inspect_fenced(record, &details, err);
    if (r < 0)
        return r;
    begin_fence(details, command);
    json_append_string(command, FENCE_REPORT);
    return run_command(record, details, command, report, err);
}

#include "controller/backend/docker/docker_config.h"

#include "controller/backend/docker/docker_bundle.h"
#include "controller/backend/docker/docker_direct.h"
#include "controller/backend/docker/docker_fence.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_outer.h"
#include "controller/backend/docker/docker_proxy.h"
#include "controller/backend/docker/docker_storage.h"
#include "controller/backend/docker/docker_volume.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/protocol/call_back.h"
#include "lib/protocol/disk.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/outer.h"

/* Docker's 64 MB is too little for a browser. Only what is used counts against the memory limit. */
#define SHARED_MEMORY_SIZE (2 * GIB)

static void add_variable(cJSON *env, const char *name, const char *value)
{
    AUTO_FREE char *assignment = xasprintf("%s=%s", name, value);

    json_append_string(env, assignment);
}

/* Whatever the image says of its entry point, user, health check and stop signal is overridden. */
static void describe_process(cJSON *config, const struct record *record)
{
    cJSON *env = cJSON_AddArrayToObject(config, "Env");
    char hostname[HOSTNAME_SIZE];

    json_set_string(config, "Image", record->image_id ?: record->image);
    json_set_string(config, "Hostname", record_hostname(record, hostname));
    json_append_string(cJSON_AddArrayToObject(config, "Entrypoint"), BUNDLE_INIT);
    cJSON_AddArrayToObject(config, "Cmd");
    json_set_string(config, "WorkingDir", "/workspace");
    json_set_string(config, "StopSignal", "SIGTERM");
    json_set_int(config, "StopTimeout", RUNTIME_STOP_SECONDS);
    json_set_raw(config, "Healthcheck", slice_of("{\"Test\":[\"NONE\"]}"));
    add_variable(env, "HOME", "/home/agent");
    add_variable(env, "BERTH_PROFILE", profile_names[record->profile]);
    add_variable(env, FENCE_NETWORK_VARIABLE, network_names[record->network]);
    add_variable(env, OUTER_INSIDE_VARIABLE, "");
    add_variable(env, DISK_VARIABLE, disk_variable(record));
    add_variable(env, "INNER_DOCKER_STORAGE_DRIVER", record->storage_driver);
    if (record->network != NETWORK_NONE)
        docker_proxy_add(env,
                         docker_fence_is_possible(record) ? PROXY_FOR_FENCED : PROXY_FOR_UNFENCED);
}

void docker_config_limit(cJSON *host, const struct record *record)
{
    json_set_int(host, "Memory", record->memory);
    json_set_int(host, "MemorySwap", record->memory);
    json_set_int(host, "NanoCpus", record->millicpus * 1000 * 1000);
}

static void describe_limits(cJSON *host, const struct record *record)
{
    docker_config_limit(host, record);
    json_set_int(host, "PidsLimit", settings.pids);
    json_set_int(host, "ShmSize", SHARED_MEMORY_SIZE);
    json_set_raw(
        host, "LogConfig",
        slice_of("{\"Type\":\"json-file\",\"Config\":{\"max-size\":\"4m\",\"max-file\":\"2\"}}"));
}

static void run_as_root(cJSON *config, cJSON *host, const struct record *record)
{
    json_set_bool(host, "Privileged", record_is_privileged(record));
    json_set_string(config, "User", "0:0");
    if (!record_has_outer(record))
        json_set_string(cJSON_AddObjectToObject(host, "Tmpfs"), "/run", "exec,mode=755");
}

static void make_hardened(cJSON *config, cJSON *host, const struct record *record, bool own_image)
{
    struct docker_user user = docker_storage_user(record);
    AUTO_FREE char *owned = xasprintf("exec,mode=755,uid=%u,gid=%u", user.uid, user.gid);
    cJSON *tmpfs = cJSON_AddObjectToObject(host, "Tmpfs");

    json_set_format(config, "User", "%u:%u", user.uid, user.gid);
    json_set_bool(host, "ReadonlyRootfs", true);
    json_append_string(cJSON_AddArrayToObject(host, "CapDrop"), "ALL");
    json_append_string(cJSON_AddArrayToObject(host, "SecurityOpt"), "no-new-privileges");
    json_set_string(tmpfs, "/run", owned);
    json_set_string(tmpfs, "/tmp", "exec,mode=1777");
    json_set_string(tmpfs, "/var/tmp", "exec,mode=1777");
    if (record->kind == KIND_SANDBOX) {
        json_set_string(tmpfs, "/workspace", owned);
        json_set_string(tmpfs, "/home/agent", owned);
    }
    if (!own_image) /* in ours it is a link into the home folder */
        json_set_string(tmpfs, "/output", owned);
}

/* `outer` is berth-outer's folder, or NULL. */
static int describe_mounts(cJSON *host, const struct record *record,
                           const struct docker_image *image, const struct engine_info *engine,
                           const char *outer, struct error *err)
{
    AUTO_FREE char *parts = docker_outer_target(outer, OUTER_PARTS, BUNDLE_DIR "/parts");
    AUTO_FREE char *bundle = docker_outer_target(outer, OUTER_BUNDLE, BUNDLE_DIR);
    AUTO_FREE char *call_back = docker_outer_target(outer, OUTER_CALL_BACK, CALL_BACK_FOLDER);
    cJSON *mounts = cJSON_AddArrayToObject(host, "Mounts");

    int r = record->kind == KIND_SANDBOX ? 0 : docker_storage_mount(record, outer, mounts, err);
    r = r ?: docker_bundle_mount(record, bundle, mounts, err);
    if (image->is_starter) /* the engine makes the volume if it is missing */
        json_set_bool(docker_volume_mount(mounts, docker_volume_of_parts().name, parts), "ReadOnly",
                      true);
    return r ?: docker_direct_mount(record, engine, call_back, mounts, err);
}

static int get_image(const struct record *record, const struct rpc_progress *progress,
                     struct docker_image *image, struct error *err)
{
    if (!record->image_id)
        return docker_image_get(record->image, IMAGE_FOR_WORKSPACE, progress, image, err);
    return docker_image_inspect(record->image_id, image, err);
}

int docker_config_make(const struct record *record, const struct rpc_progress *progress,
                       cJSON **config, struct error *err)
{
    AUTO_JSON cJSON *made = cJSON_CreateObject();
    cJSON *host = cJSON_AddObjectToObject(made, "HostConfig");
    AUTO_FREE char *outer = record_has_outer(record) ? docker_outer_new_folder() : NULL;
    struct docker_image image = {0};
    struct engine_info engine = {0};

    int r = engine_info(&engine, err) ?: get_image(record, progress, &image, err);
    if (r < 0 || (r = describe_mounts(host, record, &image, &engine, outer, err)) < 0)
        return r;

    describe_process(made, record);
    describe_limits(host, record);
    json_set_bool(host, "Init", false);
    json_set_bool(host, "AutoRemove", record->leased);
    json_set_string(host, "NetworkMode", record->network == NETWORK_NONE ? "none" : DOCKER_NETWORK);
    if (engine.cgroup_v2)
        json_set_string(host, "CgroupnsMode", "private");
    if (record->runtime)
        json_set_string(host, "Runtime", record->runtime);
    if (record->profile == PROFILE_HARDENED)
        make_hardened(made, host, record, image.has_bundle);
    else
        run_as_root(made, host, record);
    if (outer && (r = docker_outer_configure(record, outer, made, err)) < 0)
        return r;
    *config = TAKE_PTR(made);
    return 0;
}

int docker_config_describe_sources(const struct record *record, struct buf *out, struct error *err)
{
    AUTO_JSON cJSON *proxies = docker_proxy_addresses();
    struct docker_image own = {0}, image = {0};

    int r = docker_image_find_own(&own, err);
    if (r == 0 && !streq(own.name, record->image))
        r = docker_image_inspect(record->image, &image, err);
    buf_printf(out, "%s %s ", own.id, image.id);
    json_print(out, proxies);
    return r;
}

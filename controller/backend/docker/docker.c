/* Workstations as containers on the host's Docker engine. */
#include "controller/backend/docker/docker_config.h"
#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_copier.h"
#include "controller/backend/docker/docker_copies.h"
#include "controller/backend/docker/docker_direct.h"
#include "controller/backend/docker/docker_fence.h"
#include "controller/backend/docker/docker_filter.h"
#include "controller/backend/docker/docker_host.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_outer.h"
#include "controller/backend/docker/docker_pins.h"
#include "controller/backend/docker/docker_proxy.h"
#include "controller/backend/docker/docker_save.h"
#include "controller/backend/docker/docker_storage.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"
#include "lib/base/log.h"
#include "lib/protocol/outer.h"

#define ICC_OPTION "com.docker.network.bridge.enable_icc"
#define CALL_BACK_TIMEOUT_MS (90 * 1000)
#define LAST_WORDS_MAX 1024
#define LAST_WORDS_TIMEOUT_MS 5000
#define MAY_END_MS 1000
#define WILL_END_MS (30 * 1000)

static int container_call(const char *method, const struct record *record, const char *action,
                          const cJSON *body, cJSON **reply, struct error *err)
{
    return docker_container_call(method, record->id, record->generation, action, body, reply, err);
}

static int docker_prepare(struct record *record, struct error *err)
{
    struct engine_info engine;

    int r = engine_info(&engine, err);
    if (r < 0)
        return r;
    if (record->engine_id && !streq(record->engine_id, engine.id))
        return error_set(err, EXDEV,
                         "%s was made on another Docker engine (%s); the owner must point "
                         "DOCKER_HOST at that one, or move it with `berth workspace recreate "
                         "--move %s`",
                         record->name, record->engine_id, record->name);
    record_set(&record->engine_id, engine.id);
    if (record->kind == KIND_WORKSPACE && record->storage == STORAGE_NONE)
        record->storage = record_choice(storage_names, settings.storage,
                                        engine.shares_files ? STORAGE_BIND : STORAGE_VOLUME);
    record->millicpus = MIN(record->millicpus, engine.cpus * 1000);
    return 0;
}

static int create_network(struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();

    json_set_string(config, "Name", DOCKER_NETWORK);
    json_set_bool(config, "CheckDuplicate", true);
    json_set_string(cJSON_AddObjectToObject(config, "Options"), ICC_OPTION, "false");
    int r = engine_call("POST", "/networks/create", config, NULL, err);
    return r == -EEXIST ? 0 : r;
}

/* All workstations share one bridge, on which they cannot reach one another. */
static int ensure_network(const struct record *record, struct error *err)
{
    static struct fiber_lock creating;
    AUTO_JSON cJSON *network = NULL;

    if (record->network == NETWORK_NONE)
        return 0;
    int r = fiber_lock(&creating);
    if (r < 0)
        return error_sys(err, r, "cannot prepare the network");
    r = engine_call("GET", "/networks/" DOCKER_NETWORK, NULL, &network, err);
    if (r == -ENOENT)
        r = create_network(err);
    fiber_unlock(&creating);

    if (network && !streq(json_get_string(json_get(network, "Options"), ICC_OPTION), "false"))
        return error_set(err, EPERM,
                         "the Docker network \"%s\" would let workstations reach one another; the "
                         "owner must run `docker network rm %s`, and Berth will make its own",
                         DOCKER_NETWORK, DOCKER_NETWORK);
    return r;
}

static int explain_mount_failure(int r, struct error *err)
{
    if (r < 0 && strstr(err->message, "source path does not exist"))
        return error_set(
            err, r,
            "%s. The engine does not see Berth's data folder there: the owner must set "
            "HOST_DATA_DIR to its path on the engine's machine, or BERTH_STORAGE=volume. If the "
            "data folder has moved, `berth workspace recreate` follows it",
            err->message);
    return r;
}

static int docker_create(const struct record *record, const struct rpc_progress *progress,
                         struct error *err)
{
    AUTO_JSON cJSON *config = NULL;

    int r = docker_config_make(record, progress, &config, err) ?: ensure_network(record, err);
    if (r < 0 || (r = docker_fence_configure(record, config, err)) < 0)
        return r;
    r = docker_container_create(record->id, record->generation, config, err);
    return r == -EEXIST ? 0 : explain_mount_failure(r, err);
}

/* A container holds its network's id, and `docker network prune` spares only running ones'. */
static int rejoin_network(const struct record *record, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(record->id, record->generation);
    AUTO_JSON cJSON *request = cJSON_CreateObject();

    json_set_string(request, "Container", name);
    return ensure_network(record, err)
               ?: engine_call("POST", "/networks/" DOCKER_NETWORK "/connect", request, NULL, err);
}

static int start_container(const struct record *record, struct error *err)
{
    int r = container_call("POST", record, "/start", NULL, NULL, err);

    if (r < 0 && record->network != NETWORK_NONE && strstr(err->message, "network ") &&
        strstr(err->message, " not found"))
        r = rejoin_network(record, err)
                ?: container_call("POST", record, "/start", NULL, NULL, err);
    return r;
}

static int docker_start(const struct record *record, struct error *err)
{
    int r = start_container(record, err);

    /* A backup of the data folder may have left out a folder that was empty. */
    if (r < 0 && strstr(err->message, "/sockets/") && !docker_direct_is_offered(record))
        r = docker_direct_mend(record, err) ?: start_container(record, err);
    return explain_mount_failure(r, err);
}

static int docker_stop(const struct record *record, struct error *err)
{
    int r = container_call("POST", record, "/stop", NULL, NULL, err);

    return r == -ENOENT ? 0 : r;
}

static int docker_remove(const struct record *record, struct error *err)
{
    int r = docker_container_remove(record->id, record->generation, err)
                ?: docker_filter_remove(record, err);

    if (r == 0)
        docker_direct_remove(record);
    return r;
}

/* Inside first: on cgroup v1, no group can have fewer CPUs than one below it. */
static int docker_lower_limits(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *update = cJSON_CreateObject();

    docker_config_limit(update, record);
    return docker_outer_limit(record, err)
               ?: container_call("POST", record, "/update", update, NULL, err);
}

static struct runtime describe_runtime(const cJSON *labels, const char *status)
{
    struct runtime runtime = {.running = streq(status, "running") || streq(status, "paused")};

    slice_copy(slice_of(status), runtime.status, sizeof(runtime.status));
    backend_read_labels(labels, &runtime);
    return runtime;
}

static enum boundary boundary_of(const cJSON *details)
{
    const cJSON *host = json_get(details, "HostConfig");

    if (docker_outer_runs_in(details))
        return BOUNDARY_USER_NAMESPACE;
    if (json_get_bool(host, "Privileged", true))
        return BOUNDARY_NONE;
    return json_get_bool(host, "ReadonlyRootfs", false) &&
                   json_array_has(json_get(host, "CapDrop"), "ALL")
               ? BOUNDARY_HARDENED
               : BOUNDARY_CONTAINER;
}

static int docker_inspect(const struct record *record, struct runtime *runtime, struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    int r = container_call("GET", record, "/json", NULL, &details, err);
    if (r < 0)
        return r;

    const cJSON *state = json_get(details, "State");
    *runtime = describe_runtime(json_get(json_get(details, "Config"), "Labels"),
                                json_get_string(state, "Status"));
    runtime->boundary = boundary_of(details);
    runtime->unfenced = docker_fence_is_missing(details);
    runtime->refused_boundary = docker_outer_runs_in(details) && !runtime->running &&
                                json_get_int(state, "ExitCode", 0) == OUTER_EXIT_NO_BOUNDARY;
    slice_copy(slice_of(json_get_string(json_get(details, "HostConfig"), "Runtime")),
               runtime->oci_runtime, sizeof(runtime->oci_runtime));
    return 0;
}

static int docker_list(struct runtime **runtimes, size_t *count, struct error *err)
{
    AUTO_FREE char *label = xasprintf("%s=%s", LABEL_CONTROLLER, database_instance());
    AUTO_FREE char *path = engine_filter_by_label("/containers/json", label);
    AUTO_JSON cJSON *containers = NULL;
    const cJSON *container;

    int r = engine_call("GET", path, NULL, &containers, err);
    if (r < 0)
        return r;
    *count = 0;
    *runtimes = xcalloc((size_t)cJSON_GetArraySize(containers), sizeof(**runtimes));
    cJSON_ArrayForEach(container, containers) {
        struct runtime *runtime = &(*runtimes)[(*count)++];

        *runtime =
            describe_runtime(json_get(container, "Labels"), json_get_string(container, "State"));
        if (docker_outer_runs_in(container))
            runtime->boundary = BOUNDARY_USER_NAMESPACE;
    }
    return 0;
}

/* An exec of the relay, which works on every engine. */
static int open_relay(const struct record *record, struct stream **stream, struct error *err)
{
    AUTO_JSON cJSON *command = cJSON_CreateArray();

    int r = docker_fence_begin_command(record, command, err);
    json_append_string(command, BUNDLE_AGENT);
    json_append_string(command, "relay");
    return r ?: docker_container_exec(record, command, stream, err);
}

static int docker_connect(const struct record *record, struct stream **stream, struct error *err)
{
    AUTO_STREAM struct stream *relay = NULL;
    SCOPED_TIMEOUT(CALL_BACK_TIMEOUT_MS);

    docker_proxy_hide_credentials();
    if (!docker_direct_is_offered(record))
        return open_relay(record, stream, err);

    int r = open_relay(record, &relay, err);
    if (r < 0 || (r = docker_direct_connect(record, relay, stream, err)) == 0)
        return r;
    if (r == -ECONNRESET || fiber_status() < 0)
        return error_sys(err, r, "its agent did not answer");
    log_line("%s is reached through the engine, which is slower: %s", record->name, err->message);
    return open_relay(record, stream, err);
}

static void read_last_words(const struct record *record, struct buf *out)
{
    AUTO_FREE char *name = docker_container_name(record->id, record->generation);
    AUTO_FREE char *path = xasprintf("/containers/%s/logs?stdout=true&stderr=true&tail=5", name);
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf words = BUF_LIMITED(LAST_WORDS_MAX);
    SCOPED_TIMEOUT(LAST_WORDS_TIMEOUT_MS);
    struct error ignored;

    if (engine_open("GET", path, NULL, &response, &ignored) < 0)
        return;
    response.body = engine_unframe(response.body, ENGINE_ERRORS_MERGED);
    stream_read_all(response.body, &words);
    if (words.len) {
        buf_puts(out, "its log ends: ");
        buf_append(out, slice_trim(buf_slice(&words)));
    }
}

static void await_exit(const struct record *record, int64_t ms)
{
    SCOPED_TIMEOUT(ms);

    container_call("POST", record, "/wait", NULL, NULL, IGNORE_ERROR);
}

/* An exec dies with its container a moment before the engine knows why. */
static void docker_explain(const struct record *record, struct buf *out)
{
    if (record_has_outer(record))
        await_exit(record, MAY_END_MS);
    read_last_words(record, out);
    if (slice_contains(buf_slice(out), OUTER_NO_BOUNDARY))
        await_exit(record, WILL_END_MS);
}

const struct backend docker_backend = {
    .name = "docker",
    .prepare = docker_prepare,
    .find_storage = docker_storage_find,
    .make_storage = docker_storage_make,
    .chown_storage = docker_storage_chown,
    .create = docker_create,
    .start = docker_start,
    .stop = docker_stop,
    .remove = docker_remove,
    .erase = docker_storage_erase,
    .inspect = docker_inspect,
    .connect = docker_connect,
    .fence = docker_fence_set,
    .take_network_log = docker_fence_take_log,
    .describe_sources = docker_config_describe_sources,
    .lower_limits = docker_lower_limits,
    .note_use = docker_host_note_use,
    .pin_image = docker_pins_add,
    .unpin_images = docker_pins_keep_only,
    .copy_images = docker_copies_keep_only,
    .check_save = docker_save_check,
    .save_system = docker_save_system,
    .erase_system = docker_storage_erase_system,
    .await_running = docker_outer_await,
    .start_server = docker_server_start,
    .start_copier = docker_copier_start,
    .identify_image = docker_copier_identify_image,
    .export_root = docker_copier_export_root,
    .list = docker_list,
    .list_images = docker_image_list,
    .tidy = docker_direct_tidy,
    .explain = docker_explain,
};

#include "tests/unit/controller/support/fake_backend.h"

#include "controller/base/feature.h"
#include "lib/protocol/handshake.h"

struct fake_engine engine;
struct fake_script script;
struct fiber_group fake_agents;

/* A step that changes nothing is not written down, but it can fail too. */
static int look(const char *call, struct error *err)
{
    if (++script.steps != script.failing_step && !streq(call, script.failing_call))
        return 0;
    script.failing_call = NULL;
    return error_set(err, EIO, "%s failed", call);
}

static void note(const char *call)
{
    buf_printf(&script.calls, "%s%s", script.calls.len ? " " : "", call);
}

static int act(const char *call, struct error *err)
{
    note(call);
    return look(call, err);
}

/* Such as "start2", for the second generation. */
static int act_on(const char *verb, const struct record *record, struct error *err)
{
    AUTO_FREE char *call = xasprintf("%s%d", verb, (int)record->generation);

    return act(call, err);
}

static int hello(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *answer = cJSON_CreateObject();

    handshake_describe(answer);
    json_print(&request->result, answer);
    return look("hello", err);
}

static void converse(struct stream *stream, UNUSED void *unused)
{
    const struct mcp_server server = {
        .name = "agent", .capabilities = "{}", .methods = METHODS({"berth/hello", hello, 0})};

    mcp_serve_lines(stream, &server, NULL);
}

void fake_serve_agent(struct stream *transport, UNUSED void *unused)
{
    AUTO(channel_free)
    struct channel *channel = channel_new(transport, CHANNEL_LISTENER, converse, NULL);

    channel_run(channel, &(struct error){""});
}

static void run_agent(void *argument)
{
    AUTO_STREAM struct stream *transport = argument;

    fake_serve_agent(transport, NULL);
}

static int fake_prepare(struct record *record, struct error *err)
{
    record_set(&record->engine_id, "engine");
    record->storage = record->kind == KIND_SANDBOX ? STORAGE_NONE : STORAGE_BIND;
    return look("prepare", err);
}

static int fake_find(UNUSED const struct record *record, struct buf *missing, struct error *err)
{
    buf_puts(missing, engine.has_files ? "" : "everything");
    return look("find", err);
}

static int fake_make(UNUSED const struct record *record, struct error *err)
{
    int r = act("make", err);

    engine.has_files |= r == 0;
    return r;
}

static int fake_erase(UNUSED const struct record *record, struct error *err)
{
    int r = act("erase", err);

    engine.has_files &= r < 0;
    return r;
}

/* Each generation's image is new, unless the record has one. */
static int fake_pin(struct record *record, UNUSED const struct rpc_progress *progress,
                    struct error *err)
{
    int r = look("pin", err);

    if (r == 0 && !record->image_id)
        record->image_id = xasprintf("image-%d", (int)record->generation);
    if (r == 0)
        json_set_bool(engine.pins, record->image_id, true);
    return r;
}

static int fake_unpin(const char *const *ids, UNUSED struct error *err)
{
    AUTO_JSON cJSON *before = TAKE_VALUE(engine.pins, cJSON_CreateObject());

    for (; *ids; ids++)
        if (json_get(before, *ids))
            json_set_bool(engine.pins, *ids, true);
    return 0;
}

static int fake_erase_system(UNUSED const struct record *record, const char *name,
                             struct error *err)
{
    int r = look("erase-system", err);

    if (r == 0)
        cJSON_DeleteItemFromObjectCaseSensitive(engine.systems, name);
    return r;
}

bool names_system(const struct record *record, const char *name)
{
    return streq(record->system, name) || streq(record->trial_system, name) ||
           strstr(record->old_systems ?: "", name);
}

static int fake_chown(const struct record *record, struct error *err)
{
    return act(record->profile == PROFILE_HARDENED ? "chown" : "chown-back", err);
}

static int change(const char *verb, const struct record *record, enum presence to,
                  struct error *err)
{
    int r = act_on(verb, record, err);

    if (r == 0)
        engine.runtimes[record->generation] = to;
    return r;
}

static int fake_create(const struct record *record, UNUSED const struct rpc_progress *progress,
                       struct error *err)
{
    return change("create", record, CREATED, err);
}

static int fake_start(const struct record *record, struct error *err)
{
    if (engine.runtimes[record->generation] == ABSENT)
        return error_set(err, ENOENT, "there is nothing to start");
    if (record_has_outer(record) && record->kind == KIND_WORKSPACE) {
        const struct record *stored = &workspace_by_id(record->id)->record;

        engine.ran_unrecorded |= !record->system || !names_system(stored, record->system) ||
                                 (streq(stored->system, record->system) && !stored->image_id);
        json_set_bool(engine.systems, record->system ?: "", true);
    }
    return change("start", record, STARTED, err);
}

static int fake_stop(const struct record *record, struct error *err)
{
    return change("stop", record, MIN(engine.runtimes[record->generation], CREATED), err);
}

static int fake_remove(const struct record *record, struct error *err)
{
    return change("remove", record, ABSENT, err);
}

static int fake_inspect(const struct record *record, struct runtime *runtime, struct error *err)
{
    enum presence presence = engine.runtimes[record->generation];

    int r = look("inspect", err);
    if (r < 0 || presence == ABSENT)
        return r ?: error_set(err, ENOENT, "there is no such runtime");
    *runtime = (struct runtime){.running = presence == STARTED};
    return 0;
}

static int fake_connect(const struct record *record, struct stream **stream, struct error *err)
{
    int r = act_on("connect", record, err);

    if (r < 0 || engine.runtimes[record->generation] != STARTED)
        return r ?: error_set(err, ECONNREFUSED, "it is not running");
    fiber_start(&fake_agents, run_agent, stream_from_socket(stream_pair(stream)));
    return 0;
}

/* In place of the real ones, so that backend_named finds it. Attached machines get the real one. */
const struct backend kubernetes_backend = {.name = "kubernetes"};
const struct backend docker_backend = {
    .name = "docker",
    .prepare = fake_prepare,
    .find_storage = fake_find,
    .make_storage = fake_make,
    .chown_storage = fake_chown,
    .create = fake_create,
    .start = fake_start,
    .stop = fake_stop,
    .remove = fake_remove,
    .erase = fake_erase,
    .inspect = fake_inspect,
    .connect = fake_connect,
    .pin_image = fake_pin,
    .unpin_images = fake_unpin,
    .erase_system = fake_erase_system,
};

/* A hook is written in capitals, and marked if it is called without the lock. */
static int hook(const char *name, const struct workspace *workspace, struct error *err)
{
    if (!workspace->lock.held)
        note("UNLOCKED");
    note(name);
    return err ? look(name, err) : 0;
}

static int created(struct workspace *workspace, UNUSED const cJSON *arguments, struct error *err)
{
    return hook("CREATED", workspace, err);
}

static int starting(struct workspace *workspace, UNUSED const struct rpc_progress *progress,
                    struct error *err)
{
    return hook("STARTING", workspace, err);
}

static int started(struct workspace *workspace, UNUSED const struct rpc_progress *progress,
                   struct error *err)
{
    return hook("STARTED", workspace, err);
}

static void stopped(struct workspace *workspace)
{
    hook("STOPPED", workspace, NULL);
}

static int destroyed(struct workspace *workspace, struct error *err)
{
    return hook("DESTROYED", workspace, err);
}

static void pruned(struct workspace *workspace)
{
    hook("PRUNED", workspace, NULL);
}

static const struct feature recorder = {
    .name = "recorder",
    .created = created,
    .starting = starting,
    .started = started,
    .stopped = stopped,
    .destroyed = destroyed,
    .pruned = pruned,
};
const struct feature *const features[] = {&recorder, NULL};

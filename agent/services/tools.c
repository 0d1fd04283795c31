/* The tools that manage user services. */
#include "agent/tools.h"

#include "agent/exec/environment.h"
#include "agent/exec/report.h"
#include "agent/services/describe.h"
#include "agent/services/service.h"
#include "agent/services/store.h"

#include <sys/stat.h>

/* With no port to wait for, this is long enough to see a mistyped command fail. */
#define FIRST_WORDS_MS 500
#define LOG_SHOWN_MAX (4 * KIB)
#define NAMES_SHOWN_MAX 256 /* bytes */

static int no_such_service(const char *name, struct error *err)
{
    AUTO_JSON cJSON *names = store_list();
    AUTO_BUF struct buf known = {0};
    const cJSON *item = names->child;
    int left = cJSON_GetArraySize(names);

    for (; item && known.len < NAMES_SHOWN_MAX; item = item->next, left--)
        buf_printf(&known, "%s%s", known.len ? ", " : "", json_as_string(item));
    if (left)
        buf_printf(&known, " and %d more", left);
    return error_set(err, ENOENT,
                     "there is no service %s (known: %s); service_start with a command makes one",
                     name, known.len ? buf_string(&known) : "none");
}

static void replace_string(char **field, const char *value)
{
    if (!value)
        return;
    free(*field);
    *field = xstrdup(value);
}

static int apply_arguments(const struct call *call, struct definition *definition,
                           struct error *err)
{
    const cJSON *item;
    int r = 0;

    replace_string(&definition->command, arg_string(call, "command"));
    replace_string(&definition->cwd, arg_string(call, "cwd"));
    definition->ready_port = (uint16_t)arg_int(call, "ready_port", definition->ready_port);
    if (arg_string(call, "restart"))
        r = definition_set_restart(definition, slice_of(arg_string(call, "restart")), err);
    cJSON_ArrayForEach(item, json_get(call->args, "env"))
        r = r < 0 ? r : definition_add_env(definition, item->string, json_as_string(item), err);

    if (arg_given(call, "after")) {
        cJSON_Delete(definition->after);
        definition->after = cJSON_CreateArray();
    }
    cJSON_ArrayForEach(item, json_get(call->args, "after"))
        r = r < 0 ? r : definition_add_after(definition, json_as_string(item), err);
    return r;
}

static int check_definition(const char *name, const struct definition *definition,
                            struct error *err)
{
    char folder[PATH_MAX];
    const cJSON *earlier;
    struct stat st;

    int r = environment_folder(definition->cwd, getenv("HOME"), folder, err);
    if (r < 0)
        return r;
    if (stat(folder, &st) < 0 || !S_ISDIR(st.st_mode))
        return error_set(err, ENOENT, "cwd %s is not a folder; make it first", folder);
    r = store_rank(name, definition, err);
    if (r < 0)
        return r;
    cJSON_ArrayForEach(earlier, definition->after)
        if (!store_has(json_as_string(earlier)))
            return no_such_service(json_as_string(earlier), err);
    return 0;
}

static int check_room(const char *name, struct error *err)
{
    AUTO_JSON cJSON *names = store_list();

    if (cJSON_GetArraySize(names) < CONTROL_SERVICES_MAX || store_has(name))
        return 0;
    return error_set(err, ENOSPC, "there are %d services already; remove one with service_stop",
                     cJSON_GetArraySize(names));
}

/* A command begins a definition afresh. Without one, the arguments amend the stored definition. */
static int define(const struct call *call, const char *name, struct definition **result,
                  struct error *err)
{
    AUTO_DEFINITION struct definition *stored = NULL, *definition = NULL;

    int r = store_load(name, &stored, err);
    if (arg_string(call, "command"))
        definition = definition_new();
    else if (r < 0 || (r = store_load(name, &definition, err)) < 0)
        return error_code(r == -ENOENT ? no_such_service(name, err) : r);
    if ((r = apply_arguments(call, definition, err)) < 0 ||
        (r = check_definition(name, definition, err)) < 0 || (r = check_room(name, err)) < 0)
        return r;

    /* Saving would drop the comments of whoever edited the file. */
    if (!(stored && definition_equal(stored, definition)) &&
        (r = store_save(name, definition, err)) < 0)
        return r;
    *result = TAKE_PTR(definition);
    return 0;
}

/* Starts what it comes after, where that is down. Their faults show in their own states. */
static void start_earlier(const struct definition *definition, int depth)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, definition->after) {
        const char *name = json_as_string(item);
        const struct service *service = service_find(name);
        AUTO_DEFINITION struct definition *earlier = NULL;

        if (depth > CONTROL_SERVICES_MAX || (service && service_is_active(service)) ||
            (service && service->state == CONTROL_EXITED) ||
            store_load(name, &earlier, IGNORE_ERROR) < 0 ||
            store_rank(name, earlier, IGNORE_ERROR) < 0)
            continue;
        start_earlier(earlier, depth + 1);
        store_set_stopped(name, false, IGNORE_ERROR);
        service_start(name, TAKE_PTR(earlier), IGNORE_ERROR);
    }
}

static void await_first_words(const struct service *service)
{
    AUTO_JOB struct job *job = job_ref(service->job);

    if (service_await_ready(service, 1) == 0 && !service->restarts && service->definition &&
        !service->definition->ready_port) {
        SCOPED_TIMEOUT(FIRST_WORDS_MS);

        while (job->running && !service->restarts && fiber_wait(&job->changed) == 0)
            continue;
    }
}

static void answer(struct call *call, const char *name, const char *note)
{
    const struct service *service = service_find(name);
    AUTO_BUF struct buf log = {0};

    call_set_result(call, describe_service(name));
    if (service && service->job) {
        job_drain(service->job);
        report_stream(service->job, JOB_STDOUT, LOG_SHOWN_MAX, &log);
    }
    json_set_text(call->result, "log", buf_slice(&log));
    if (note)
        report_add_note(call->result, "%s", note);
}

static bool runs_as(const struct service *service, const struct definition *definition)
{
    return service && (service->launching || service->state == CONTROL_RUNNING) &&
           service->definition && definition_equal(service->definition, definition);
}

static int run_start(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "name");
    AUTO_DEFINITION struct definition *definition = NULL;
    SCOPED_TIMEOUT(tool_wait_ms(call->request, TOOL_WAIT_SECONDS * 1000));
    int r;

    if ((r = definition_check_name(name, err)) < 0 || (r = service_await_boot(err)) < 0 ||
        (r = define(call, name, &definition, err)) < 0 ||
        (r = store_set_stopped(name, false, err)) < 0)
        return r;

    const struct service *service = service_find(name);
    if (runs_as(service, definition)) {
        service_await_ready(service, 1);
        answer(call, name, "It was running already. To restart it, call service_stop first.");
        return 0;
    }
    start_earlier(definition, 0);
    if ((r = service_start(name, TAKE_PTR(definition), err)) < 0)
        return r;
    await_first_words(service_find(name));
    answer(call, name, NULL);
    return 0;
}

const struct tool service_start_tool = {
    .name = "service_start",
    .group = "services",
    .description = "Run a server or watcher that restarts on failure and whenever the workspace "
                   "starts. name alone starts a stored one. Returns its state, first log lines and "
                   "a jobId for job_wait. port_expose lets the user reach it.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, {"name", PARAM_STRING, "Such as \"web\".", .required = true},
        {"command", PARAM_STRING, .description = "Shell command. Replaces the stored definition."},
        {"cwd", PARAM_STRING, .description = "Default /workspace."},
        {"env", PARAM_STRING_MAP, .description = "Extra variables."},
        {"restart", PARAM_STRING, "Default on-failure.",
         .choices = CHOICES("always", "on-failure", "never")},
        {"ready_port", PARAM_INT, "TCP port to wait for.", .min = 1, .max = UINT16_MAX},
        {"after", PARAM_STRINGS, .description = "Services to start and wait for first."}),
    .run = run_start,
};

static int run_stop(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "name");
    bool remove = arg_bool(call, "remove");
    struct error store_err;
    int r;

    if ((r = definition_check_name(name, err)) < 0 || (r = service_await_boot(err)) < 0)
        return r;
    struct service *service = service_find(name);
    if (!store_has(name) && !(service && service->job))
        return no_such_service(name, err);

    /* A full disk must not keep it running, since it may be what is filling the disk. */
    remove = remove || !store_has(name);
    int stored =
        remove ? store_remove(name, &store_err) : store_set_stopped(name, true, &store_err);
    if (service && (r = service_stop(service, remove, err)) < 0)
        return r;
    if (stored < 0)
        return error_set(err, stored, "%s has stopped, but will start with the workspace: %s", name,
                         store_err.message);

    if (remove) {
        json_set_string(call->result, "name", name);
        json_set_string(call->result, "state", "removed");
    } else {
        answer(call, name, NULL);
    }
    return 0;
}

const struct tool service_stop_tool = {
    .name = "service_stop",
    .group = "services",
    .description = "Stop a service and its processes, until service_start.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, {.name = "name", .type = PARAM_STRING, .required = true},
        {.name = "remove", .type = PARAM_BOOL, .description = "Also delete its definition."}),
    .run = run_stop,
};

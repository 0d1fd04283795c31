/* The stdio transport: to a process on the host, or to a container of the back end's. */
#include "controller/backend/backend.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/program.h"
#include "controller/features/gateway/transport.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/io/outbox.h"

#include <fcntl.h>
#include <signal.h>

#define BACKLOG_MAX (32 * MIB) /* past this, calls are refused */
#define COMPLAINT_KEPT (8 * KIB)
#define COMPLAINT_SHOWN 600
#define EXIT_PATIENCE_MS 1000 /* after the end of its input, and again after SIGTERM */
#define CONTAINER_ID_SIZE 14

struct lines {
    struct stream *stream, *errors;
    struct outbox outbox;
    struct buf complaint; /* the end of its standard error */
    struct fiber_group readers, helpers;
    struct process process;
    char container[CONTAINER_ID_SIZE];
    bool gone;
};

static bool wait_for_exit(const struct lines *lines)
{
    SCOPED_TIMEOUT(EXIT_PATIENCE_MS);

    return fiber_wait_readable(lines->process.pidfd) == 0;
}

static void read_complaints(void *argument)
{
    struct lines *lines = argument;
    char bytes[4 * KIB];

    for (ssize_t n; (n = stream_read(lines->errors, bytes, sizeof(bytes))) > 0 && !fiber_share();) {
        buf_append(&lines->complaint, SLICE(bytes, (size_t)n));
        buf_consume(&lines->complaint,
                    lines->complaint.len - MIN(lines->complaint.len, COMPLAINT_KEPT));
    }
}

/* What it left running would otherwise keep its output open, and its calls waiting. */
static void watch_process(void *argument)
{
    struct lines *lines = argument;

    if (fiber_wait_readable(lines->process.pidfd) == 0)
        kill(-lines->process.pid, SIGKILL);
}

static void write_lines(void *argument)
{
    struct lines *lines = argument;

    outbox_drain(&lines->outbox, lines->stream);
}

static void report_exit(struct upstream *upstream)
{
    struct lines *lines = upstream->connection;
    struct upstream_call *call;
    struct error err;

    {
        SCOPED_TIMEOUT(EXIT_PATIENCE_MS);
        fiber_group_wait(&lines->readers, 1); /* for its last words */
    }
    upstream_mask(upstream, &lines->complaint);
    struct slice said = slice_trim(buf_slice(&lines->complaint));
    said = utf8_trim_start(slice_skip(said, said.len - MIN(said.len, COMPLAINT_SHOWN)));
    error_format(&err, 0, "it exited%s%.*s", said.len ? ", saying: " : "", (int)said.len,
                 said.data);

    lines->gone = true;
    LIST_FOREACH(call, &upstream->calls, entry)
        upstream_fail_call(call, ECONNRESET, err.message);
    if (upstream->ready && !upstream->ended) {
        log_line("the MCP server %s: %s", upstream->registration->name, err.message);
        upstream_end(upstream, ECONNRESET, "%s", err.message);
    }
}

/* Skips the rest of the line, and fails the call that it seems to answer, or else all of them. */
static int refuse_oversized(struct upstream *upstream, struct buf *line)
{
    struct lines *lines = upstream->connection;
    struct upstream_call *call;
    struct error err;
    int64_t id = 0;
    int r;

    slice_to_int(json_member(buf_slice(line), "id"), 1, INT64_MAX, &id);
    error_format(&err, 0, "it sent a message larger than the limit of %zu MiB",
                 UPSTREAM_MESSAGE_MAX / MIB);
    LIST_FOREACH(call, &upstream->calls, entry)
        if (!id || call->id == id)
            upstream_fail_call(call, EMSGSIZE, err.message);
    do
        r = fiber_share() ?: stream_read_line(lines->stream, line);
    while (r == -EMSGSIZE);
    buf_free(line);
    return r;
}

static void read_lines(void *argument)
{
    struct upstream *upstream = argument;
    struct lines *lines = upstream->connection;
    AUTO_BUF struct buf line = BUF_LIMITED(UPSTREAM_MESSAGE_MAX);
    int r;

    do {
        r = fiber_share() ?: stream_read_line(lines->stream, &line);
        if (r > 0)
            upstream_receive(upstream, &line, 0);
        else if (r == -EMSGSIZE)
            r = refuse_oversized(upstream, &line);
    } while (r > 0);
    if (fiber_status() == 0)
        report_exit(upstream);
}

static void send_line(struct upstream *upstream, struct slice message, struct upstream_call *call)
{
    struct lines *lines = upstream->connection;

    if (lines->gone && upstream->ready)
        upstream_end(upstream, ECONNRESET, "it exited");
    else if (call && lines->gone)
        upstream_fail_call(call, ECONNRESET, "it exited");
    else if (outbox_backlog(&lines->outbox) < BACKLOG_MAX)
        outbox_put(&lines->outbox, message, slice_of("\n"));
    else if (call)
        upstream_fail_call(call, EBUSY, "it is not reading its input");
}

static void start_talking(struct upstream *upstream)
{
    struct lines *lines = upstream->connection;

    fiber_start(&lines->readers, read_lines, upstream);
    fiber_start(&lines->helpers, write_lines, lines);
}

/* Gives a copy of the spec whose arguments and variables are filled. */
static int fill_spec(struct upstream *upstream, cJSON **result, struct error *err)
{
    static const char *const keys[] = {"args", "env"};
    AUTO_JSON cJSON *filled = cJSON_Duplicate(upstream->registration->spec, true);
    cJSON *template;

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        cJSON_ArrayForEach(template, json_get(filled, keys[i])) {
            AUTO_BUF struct buf text = {0};

            int r = upstream_fill(upstream, json_as_string(template), &text, err);
            if (r < 0)
                return r;
            cJSON_SetValuestring(template, buf_string(&text));
        }
    }
    *result = TAKE_PTR(filled);
    return 0;
}

/* Adds an array's strings to `list` as they are, and an object's as NAME=value. */
static void add_words(cJSON *list, const cJSON *strings)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, strings) {
        AUTO_FREE char *word =
            xasprintf("%s%s%s", each->string ?: "", each->string ? "=" : "", each->valuestring);

        json_append_string(list, word);
    }
}

static const char **as_vector(const cJSON *list)
{
    const char **vector = xcalloc((size_t)cJSON_GetArraySize(list) + 1, sizeof(*vector));
    const cJSON *each;
    size_t count = 0;

    cJSON_ArrayForEach(each, list)
        vector[count++] = json_as_string(each);
    return vector;
}

/* The controller's own environment holds the owner's tokens, so nearly none of it is passed on. */
static cJSON *clean_environment(const cJSON *spec)
{
    static const char *const kept[] = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR"};
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        const char *value = (i == 0 ? json_get_string(spec, "path") : NULL) ?: getenv(kept[i]);
        AUTO_FREE char *entry = xasprintf("%s=%s", kept[i], value ?: "");

        if (value && !json_get(json_get(spec, "env"), kept[i]))
            json_append_string(list, entry);
    }
    return list;
}

static int spawn(struct lines *lines, struct process_spec *spec, struct error *err)
{
    int ends[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    int r = 0;

    for (int fd = 0; fd < 3 && r == 0; fd++) {
        r = pipe2(ends[fd], O_CLOEXEC) < 0 ? error_errno(err, "cannot make a pipe") : 0;
        spec->fds[fd] = ends[fd][fd != STDIN_FILENO];
    }
    if (r == 0 && (r = process_start(spec, &lines->process, err)) == 0) {
        lines->stream = stream_from_fds(TAKE_FD(ends[1][0]), TAKE_FD(ends[0][1]));
        lines->errors = stream_from_fds(TAKE_FD(ends[2][0]), -1);
    }
    for (int fd = 0; fd < 3; fd++) {
        fd_close(&ends[fd][0]);
        fd_close(&ends[fd][1]);
    }
    return r;
}

static int open_process(struct upstream *upstream, struct error *err)
{
    const cJSON *spec = upstream->registration->spec;
    struct lines *lines = upstream->connection = NEW(struct lines);
    AUTO_JSON cJSON *words = cJSON_CreateArray(), *variables = clean_environment(spec);
    AUTO_JSON cJSON *filled = NULL;

    int r = fill_spec(upstream, &filled, err) ?: program_check(filled, err);
    if (r < 0)
        return r;
    json_append_string(words, json_get_string(spec, "command"));
    add_words(words, json_get(filled, "args"));
    add_words(variables, json_get(filled, "env"));

    AUTO_FREE const char **argv = as_vector(words), **env = as_vector(variables);
    r = spawn(lines, &(struct process_spec){argv, env, .cwd = json_get_string(spec, "dir") ?: "/"},
              err);
    if (r < 0)
        return r;
    fiber_start(&lines->readers, read_complaints, lines);
    fiber_start(&lines->helpers, watch_process, lines);
    start_talking(upstream);
    return 0;
}

static int open_container(struct upstream *upstream, struct error *err)
{
    struct lines *lines = upstream->connection = NEW(struct lines);
    AUTO_JSON cJSON *args = cJSON_CreateArray(), *env = cJSON_CreateArray(), *filled = NULL;
    const char *image = json_get_string(upstream->registration->spec, "image");

    int r = fill_spec(upstream, &filled, err);
    if (r < 0)
        return r;
    add_words(args, json_get(filled, "args"));
    add_words(env, json_get(filled, "env"));

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(lines->container, sizeof(lines->container));
    struct image_server server = {lines->container, image, args, env};
    r = backend_named(settings.backend)->start_server(&server, &lines->stream, err);
    if (r == 0)
        start_talking(upstream);
    return r;
}

static void close_lines(struct upstream *upstream)
{
    struct lines *lines = upstream->connection;
    struct error err;
    SCOPED_SHIELD();

    if (!lines)
        return;
    fiber_group_stop(&lines->helpers);
    fiber_group_stop(&lines->readers);
    upstream->connection = NULL;
    if (lines->process.pid) {
        stream_finish(lines->stream);
        if (!wait_for_exit(lines) && kill(-lines->process.pid, SIGTERM) == 0)
            wait_for_exit(lines);
        process_kill(&lines->process);
    }
    if (*lines->container &&
        backend_named(settings.backend)->remove(&(struct record){.id = lines->container}, &err) < 0)
        log_line("cannot remove the container of %s: %s", upstream->registration->name,
                 err.message);
    stream_close(lines->stream);
    stream_close(lines->errors);
    outbox_free(&lines->outbox);
    buf_free(&lines->complaint);
    free(lines);
}

const struct transport transport_process = {open_process, send_line, .close = close_lines};
const struct transport transport_container = {open_container, send_line, .close = close_lines};

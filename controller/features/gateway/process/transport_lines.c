/* The stdio transport: to a process on the host, or to a container that the controller runs. */
#include "controller/base/process.h"
#include "controller/features/gateway/process/transport.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/io/outbox.h"

#include <fcntl.h>
#include <signal.h>

#define BACKLOG_MAX (32 * MIB) /* past this, calls are refused */
#define COMPLAINT_KEPT (8 * KIB)
#define COMPLAINT_SHOWN 600
#define EXIT_TIMEOUT_MS 1000 /* after the end of its input, and again after SIGTERM */

struct lines {
    struct stream *stream, *errors;
    struct outbox outbox;
    struct buf complaint; /* the end of its standard error */
    struct fiber_group readers, helpers;
    struct process process;
    bool gone;
};

static bool wait_for_exit(const struct lines *lines)
{
    SCOPED_TIMEOUT(EXIT_TIMEOUT_MS);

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
        SCOPED_TIMEOUT(EXIT_TIMEOUT_MS);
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
        log_line("the MCP server %s: %s", upstream->name, err.message);
        upstream_end(upstream, ECONNRESET, err.message);
    }
}

/* Skips the rest of the line, and fails the call that it seems to answer, or else all of them. */
static int refuse_oversized(struct upstream *upstream, struct buf *line)
{
    struct lines *lines = upstream->connection;
    struct upstream_call *call;
    int64_t id = 0;
    int r;

    slice_to_int(json_member(buf_slice(line), "id"), 1, INT64_MAX, &id);
    LIST_FOREACH(call, &upstream->calls, entry)
        if (!id || call->id == id)
            upstream_fail_call(call, EMSGSIZE, SERVER_MESSAGE_TOO_LARGE);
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
    AUTO_BUF struct buf line = BUF_LIMITED(SERVER_MESSAGE_MAX);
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

static const char **as_vector(const cJSON *list)
{
    const char **vector = xcalloc((size_t)cJSON_GetArraySize(list) + 1, sizeof(*vector));
    const cJSON *each;
    size_t count = 0;

    cJSON_ArrayForEach(each, list)
        vector[count++] = json_as_string(each);
    return vector;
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

static int start_program(struct upstream *upstream, const cJSON *filled, struct error *err)
{
    AUTO_FREE const char **argv = as_vector(json_get(filled, "args"));
    AUTO_FREE const char **env = as_vector(json_get(filled, "env"));
    struct process_spec spec = {argv, env, .cwd = json_get_string(filled, "dir") ?: "/"};
    struct lines *lines = upstream->connection;

    stream_close(TAKE_PTR(lines->stream));
    int r = spawn(lines, &spec, err);
    if (r < 0)
        return r;

    /* For the controller to kill, should this process die first. */
    AUTO_FREE char *news = xasprintf("{\"pid\":%d}", lines->process.pid);
    wire_post(upstream->controller, "pid", slice_of(news), false);
    fiber_start(&lines->readers, read_complaints, lines);
    fiber_start(&lines->helpers, watch_process, lines);
    return 0;
}

static int open_lines(struct upstream *upstream, struct error *err)
{
    struct lines *lines = upstream->connection = NEW(struct lines);
    AUTO_JSON cJSON *filled = NULL;

    int r = upstream_fill(upstream, cJSON_CreateObject(), &filled, &lines->stream, err);
    if (r < 0 || (json_get(filled, "command") && (r = start_program(upstream, filled, err)) < 0))
        return r;
    fiber_start(&lines->readers, read_lines, upstream);
    fiber_start(&lines->helpers, write_lines, lines);
    return 0;
}

static void close_lines(struct upstream *upstream)
{
    struct lines *lines = upstream->connection;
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
        wire_post(upstream->controller, "pid", slice_of("{}"), false);
    }
    stream_close(lines->stream);
    stream_close(lines->errors);
    outbox_free(&lines->outbox);
    buf_free(&lines->complaint);
    free(lines);
}

const struct transport transport_lines = {open_lines, send_line, .close = close_lines};

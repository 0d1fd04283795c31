/* The protocol. A thread packs or unpacks, while the caller's fiber works the stream. */
#include "lib/archive/transfer.h"

#include "lib/archive/packer.h"
#include "lib/archive/unpacker.h"
#include "lib/json/filename.h"

#include <arpa/inet.h>

#define CLOSING_LINE_MAX (256 * KIB)
#define STALL_TIMEOUT_MS (5 * 60 * 1000)
#define FAREWELL_TIMEOUT_MS 5000

/* Each transfer holds one of the threads that all blocking work shares. */
#define TRANSFERS_MAX 10

struct transfer {
    struct stream *stream;
    struct thread_pipe pipe;
    const struct transfer_source *source; /* one of these two */
    const struct transfer_target *target;
    struct transfer_report *report; /* the thread's until it has ended */
    struct fiber_group worker, listener;

    int result; /* the thread's */
    struct error err;
    struct buf peer_line;
    int peer_status; /* of reading that line */
};

static unsigned transfers;

static int work(void *argument, struct error *err)
{
    struct transfer *t = argument;

    return t->source ? packer_run(t->source, &t->pipe, t->report, err)
                     : unpacker_run(t->target, &t->pipe, t->report, err);
}

static void run_worker(void *argument)
{
    struct transfer *t = argument;

    t->result = fiber_offload_long(work, t, &t->err);
    if (t->result < 0)
        thread_pipe_stop(&t->pipe);
}

static int transfer_start(struct transfer *t, struct error *err)
{
    if (transfers == TRANSFERS_MAX)
        return error_set(err, EBUSY, "%d copies are under way; try again when one has ended",
                         TRANSFERS_MAX);
    transfers++;
    int r = thread_pipe_init(&t->pipe, t->source, err);
    if (r < 0)
        return r;
    t->peer_line.max = CLOSING_LINE_MAX;
    fiber_start(&t->worker, run_worker, t);
    return 0;
}

static void stop_worker(struct transfer *t)
{
    thread_pipe_stop(&t->pipe);
    fiber_group_stop(&t->worker);
}

static void transfer_release(struct transfer *t)
{
    if (!t->pipe.blocks)
        return;
    stop_worker(t);
    fiber_group_stop(&t->listener);
    thread_pipe_release(&t->pipe);
    buf_free(&t->peer_line);
    transfers--;
}

static int write_chunk(struct stream *stream, struct slice chunk)
{
    uint32_t len = htonl((uint32_t)chunk.len);
    SCOPED_TIMEOUT(STALL_TIMEOUT_MS);

    return stream_write(stream, SLICE(&len, sizeof(len))) ?: stream_write(stream, chunk);
}

/* Returns the chunk's length. */
static int read_chunk(struct stream *stream, char block[THREAD_PIPE_BLOCK_SIZE])
{
    SCOPED_TIMEOUT(STALL_TIMEOUT_MS);
    uint32_t len;

    int r = stream_read_exact(stream, &len, sizeof(len));
    if (r <= 0)
        return r ?: -ECONNRESET;
    len = ntohl(len);
    if (len > THREAD_PIPE_BLOCK_SIZE)
        return -EPROTO;
    r = len ? stream_read_exact(stream, block, len) : 1;
    return r > 0 ? (int)len : r == 0 || r == -EPIPE ? -ECONNRESET : r;
}

static int write_closing_line(struct transfer *t, const char *failure)
{
    AUTO_JSON cJSON *closing = cJSON_CreateObject();
    AUTO_BUF struct buf line = {0};
    SCOPED_TIMEOUT(STALL_TIMEOUT_MS);

    transfer_report_describe(t->report, closing);
    if (failure)
        json_set_string(closing, "error", failure);
    json_print(&line, closing);
    return buf_putc(&line, '\n') ?: stream_write(t->stream, buf_slice(&line));
}

/* For a copy that cannot start. The other side hangs up once it has read why. */
static int refuse(struct transfer *t, int r, const struct error *err)
{
    SCOPED_TIMEOUT(FAREWELL_TIMEOUT_MS);

    if ((!t->source || write_chunk(t->stream, SLICE_NONE) == 0) &&
        write_closing_line(t, err->message) == 0)
        stream_discard(t->stream);
    return r;
}

static int read_closing_line(struct transfer *t)
{
    int r = stream_read_line(t->stream, &t->peer_line);

    return r > 0 ? 0 : r ?: -ECONNRESET;
}

static struct slice peer_path(const cJSON *value, struct buf *storage)
{
    buf_clear(storage);
    filename_unescape(storage, slice_of(json_as_string(value)));
    return buf_slice(storage);
}

/* Rebuilds the peer's report within our own limits. Only a receiver knows what has arrived. */
static int adopt_closing_line(struct transfer *t, struct error *err)
{
    struct transfer_report *report = t->report;
    AUTO_JSON cJSON *closing = NULL;
    AUTO_BUF struct buf path = {0};
    const cJSON *item;

    if (json_parse(buf_slice(&t->peer_line), &closing, err) < 0)
        return error_wrap(err, EPROTO, "the other side's report is malformed");
    if (t->source) {
        transfer_report_release(report);
        cJSON_ArrayForEach(item, json_get(closing, "files"))
            transfer_report_file(report, peer_path(item, &path), 0);
        report->file_count = json_get_int(closing, "fileCount", 0);
        report->bytes = json_get_int(closing, "bytes", 0);
        cJSON_ArrayForEach(item, json_get(closing, "kept"))
            transfer_report_keep(report, peer_path(item, &path));
        report->kept_count = json_get_int(closing, "keptCount", 0);
    }
    int64_t skipped = report->skipped_count + json_get_int(closing, "skippedCount", 0);
    cJSON_ArrayForEach(item, json_get(closing, "skipped"))
        transfer_report_skip(report, peer_path(json_get(item, "path"), &path),
                             json_get_string(item, "reason"));
    report->skipped_count = MAX(report->skipped_count, skipped);

    const char *failure = json_get_string(closing, "error");
    return failure ? error_set(err, EREMOTE, "%s", failure) : 0;
}

static void note_progress(const struct transfer_progress *progress, int64_t bytes)
{
    if (progress->update)
        progress->update(bytes, progress->context);
}

/* A receiver that speaks early has failed, and there is no use in packing more. */
static void listen_to_receiver(void *argument)
{
    struct transfer *t = argument;

    t->peer_status = read_closing_line(t);
    thread_pipe_stop(&t->pipe);
}

/* Ends without error when the pipe stops, since the closing lines will say why. */
static int send_chunks(struct transfer *t, int (*write)(struct stream *, struct slice))
{
    struct slice block;
    int r;

    for (int64_t sent = 0; (r = thread_pipe_take(&t->pipe, &block)) == 0 && block.len;) {
        r = write(t->stream, block);
        if (r < 0)
            return r;
        thread_pipe_return(&t->pipe);
        note_progress(&t->source->progress, sent += (int64_t)block.len);
    }
    return r == -EPIPE ? 0 : r;
}

int transfer_send(struct stream *stream, const struct transfer_source *source,
                  struct transfer_report *report, struct error *err)
{
    CLEANUP(transfer_release)
    struct transfer t = {.stream = stream, .source = source, .report = report};

    int r = transfer_start(&t, err);
    if (r < 0)
        return refuse(&t, r, err);
    fiber_start(&t.listener, listen_to_receiver, &t);
    r = send_chunks(&t, write_chunk);
    stop_worker(&t);
    r = r ?: write_chunk(stream, SLICE_NONE);
    r = r ?: write_closing_line(&t, t.result < 0 ? t.err.message : NULL);

    SCOPED_TIMEOUT(r < 0 ? FAREWELL_TIMEOUT_MS : STALL_TIMEOUT_MS);
    int heard = fiber_group_wait(&t.listener, 0) ?: t.peer_status;
    int verdict = heard < 0 ? error_sys(err, r ?: heard, "the copy was cut short")
                            : adopt_closing_line(&t, err);
    return t.result < 0 && t.result != -EPIPE ? error_set(err, t.result, "%s", t.err.message)
                                              : verdict;
}

/* Returns -EPIPE if the thread gave up. */
static int receive_chunks(struct transfer *t)
{
    for (int64_t received = 0;;) {
        char *block;

        int r = thread_pipe_claim(&t->pipe, &block) ?: read_chunk(t->stream, block);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        thread_pipe_send(&t->pipe, (size_t)r);
        note_progress(&t->target->progress, received += r);
    }

    /* An archive that stops between two entries looks whole, so only the sender can tell. */
    SCOPED_TIMEOUT(STALL_TIMEOUT_MS);
    int r = read_closing_line(t);
    if (r < 0)
        return r;
    t->pipe.cut_short = json_member(buf_slice(&t->peer_line), "error").len;
    thread_pipe_send(&t->pipe, 0);
    return fiber_group_wait(&t->worker, 0);
}

/* To hang up on a sender that is still writing could lose it the line that says why. */
static void let_sender_finish(struct transfer *t)
{
    SCOPED_TIMEOUT(FAREWELL_TIMEOUT_MS);

    while (fiber_share() == 0 && read_chunk(t->stream, t->pipe.blocks) > 0)
        continue;
    read_closing_line(t);
}

int transfer_receive(struct stream *stream, const struct transfer_target *target,
                     struct transfer_report *report, struct error *err)
{
    CLEANUP(transfer_release)
    struct transfer t = {.stream = stream, .target = target, .report = report};

    int r = transfer_start(&t, err);
    if (r < 0)
        return refuse(&t, r, err);
    r = receive_chunks(&t);
    stop_worker(&t);
    bool early = r == -EPIPE && t.result < 0;
    if (r < 0 && !early)
        return error_sys(err, r, "the copy was cut short");

    /* If the sender failed, the thread has seen only the symptom. */
    r = early ? 0 : adopt_closing_line(&t, err);
    AUTO_FREE char *why = r == 0 && target->explain ? target->explain(t.result) : NULL;
    if (r == 0 && t.result < 0)
        r = error_set(err, t.result, "%s%s%s", t.err.message, why ? ". " : "", why ?: "");
    if (write_closing_line(&t, r < 0 ? err->message : NULL) == 0 && early)
        let_sender_finish(&t);
    return r;
}

/* `r` is the stream's part in it. The thread fails with -EPIPE only because that has. */
static int end_tar(struct transfer *t, int r, struct error *err)
{
    r = r ?: fiber_group_wait(&t->worker, 0);
    stop_worker(t);
    if (t->result < 0 && (r == 0 || r == -EPIPE) && t->result != -EPIPE)
        return error_set(err, t->result, "%s", t->err.message);
    return (r ?: t->result) < 0 ? error_sys(err, r ?: t->result, "the copy was cut short") : 0;
}

int transfer_pack_tar(const struct transfer_source *source,
                      int (*write)(struct stream *stream, struct slice part), struct stream *stream,
                      struct transfer_report *report, struct error *err)
{
    CLEANUP(transfer_release)
    struct transfer t = {.stream = stream, .source = source, .report = report};

    return transfer_start(&t, err) ?: end_tar(&t, send_chunks(&t, write), err);
}

static int receive_tar(struct transfer *t)
{
    for (ssize_t len = 1; len > 0;) {
        char *block;

        len = thread_pipe_claim(&t->pipe, &block)
                  ?: stream_read(t->stream, block, THREAD_PIPE_BLOCK_SIZE);
        if (len < 0)
            return (int)len;
        thread_pipe_send(&t->pipe, (size_t)len);
    }
    return 0;
}

int transfer_unpack_tar(struct stream *stream, const struct transfer_target *target,
                        struct transfer_report *report, struct error *err)
{
    CLEANUP(transfer_release)
    struct transfer t = {.stream = stream, .target = target, .report = report};

    return transfer_start(&t, err) ?: end_tar(&t, receive_tar(&t), err);
}

char *transfer_item_name(const char *path)
{
    struct slice rest = slice_of(path), name = SLICE_NONE, component;

    while (slice_split(&rest, '/', &component))
        name = component.len ? component : name;
    if (!name.len || slice_is(name, ".") || slice_is(name, "..") || streq(path, "~"))
        return NULL;
    return slice_to_string(name);
}

#include "controller/features/fork/copier.h"

#include "controller/base/disk.h"
#include "controller/workspace/reconcile.h"
#include "lib/protocol/attach.h"

#include <assert.h>

#define READY_TIMEOUT_MS (90 * 1000)

_Static_assert(COPIER_FRAME_MAX == ATTACH_FRAME_MAX, "the frames are those of attach.h");

int copier_send(struct stream *stream, enum copier_frame type, struct slice payload)
{
    return attach_write(stream, (enum attach_frame)type, payload);
}

static int send_json(struct stream *stream, enum copier_frame type, const cJSON *payload)
{
    AUTO_BUF struct buf text = {0};

    return json_print(&text, payload) ?: copier_send(stream, type, buf_slice(&text));
}

void copier_send_outcome(struct stream *stream, int r, const cJSON *result, const struct error *err)
{
    if (r < 0)
        copier_send(stream, COPIER_FAILURE, slice_of(err->message));
    else
        send_json(stream, COPIER_RESULT, result);
}

static int hand_on(int type, struct buf *payload, const struct copier_listener *listener,
                   struct error *err)
{
    if (type == COPIER_FAILURE)
        return error_set(err, EREMOTE, "%s", buf_string(payload) ?: "the copy failed");
    if (type == COPIER_DATA && listener->data)
        return listener->data(listener->context, buf_slice(payload), err);
    if (type == COPIER_SOURCE_READ && listener->source_read)
        return listener->source_read(listener->context, err);
    if (type == COPIER_PROGRESS && listener->progress)
        listener->progress->report(buf_string(payload) ?: "", listener->progress->context);
    return 0;
}

int copier_follow(struct stream *stream, enum copier_frame last,
                  const struct copier_listener *listener, cJSON **json, struct error *err)
{
    AUTO_BUF struct buf payload = {0};
    int r = 0;

    while (r == 0) {
        int type = fiber_share() ?: attach_read(stream, &payload);

        if (type == (int)last)
            return json_parse(buf_slice(&payload), json, err);
        r = type > 0 ? hand_on(type, &payload, listener, err)
                     : error_sys(err, type ?: -ECONNRESET, "the copy was cut short");
    }
    return r;
}

static cJSON *describe(const struct copier_request *request)
{
    const struct record *from = request->from, *to = request->to;

    return JSON_OF({"version", json_int(COPIER_VERSION)},
                   {"verb", json_string(!from ? "unpack"
                                        : to  ? "copy"
                                              : "pack")},
                   {"fromSystem", json_string(from ? from->system : NULL)},
                   {"toSystem", json_string(to ? to->system : NULL)},
                   {"image", json_bool(request->with_image)},
                   {"logins", json_bool(request->with_logins)},
                   {"disk", json_string(disk_variable(to ?: from))});
}

int copier_start(struct copier *copier, const struct copier_request *request, struct error *err)
{
    assert(request->from || request->to);
    AUTO_JSON cJSON *json = describe(request), *ready = NULL;

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    copier->backend = backend_named((request->to ?: request->from)->backend);
    random_hex(copier->id, sizeof(copier->id));
    int r =
        copier->backend->start_copier(copier->id, request->from, request->to, &copier->stream, err);
    if (r < 0)
        return r;

    SCOPED_TIMEOUT(READY_TIMEOUT_MS);
    send_json(copier->stream, COPIER_REQUEST, json); /* a failure shows in the answer */
    r = copier_follow(copier->stream, COPIER_READY, &(struct copier_listener){0}, &ready, err);
    slice_copy(slice_of(json_get_string(ready, "architecture")), copier->architecture,
               sizeof(copier->architecture));
    copier->has_image = json_get_bool(ready, "hasImage", false);
    return r;
}

/* Input that fails must not pass for input that has ended. */
static void feed(void *argument)
{
    struct copier *copier = argument;
    AUTO_FREE char *data = xmalloc(COPIER_FRAME_MAX);
    ssize_t n;

    do
        n = fiber_share() ?: stream_read(copier->input, data, COPIER_FRAME_MAX);
    while (n >= 0 && copier_send(copier->stream, COPIER_DATA, SLICE(data, (size_t)n)) == 0 && n);
    if (n < 0 && fiber_status() == 0) {
        copier->input_failure = (int)n;
        stream_finish(copier->stream);
    }
}

int copier_run(struct copier *copier, struct stream *input, const struct copier_listener *listener,
               cJSON **result, struct error *err)
{
    copier_send(copier->stream, COPIER_GO, SLICE_NONE);
    copier->input = input;
    if (input)
        fiber_start(&copier->feeder, feed, copier);
    int r = copier_follow(copier->stream, COPIER_RESULT, listener, result, err);
    fiber_group_stop(&copier->feeder);
    if (r < 0 && copier->input_failure)
        return error_sys(err, copier->input_failure, "what was to be copied has stopped coming");
    return r;
}

void copier_remove_helper(const struct backend *backend, char *id)
{
    SCOPED_SHIELD();

    if (*id)
        reconcile_remove(&(struct record){.id = id, .backend = (char *)backend->name},
                         IGNORE_ERROR);
    *id = '\0';
}

void copier_end(struct copier *copier)
{
    stream_close(TAKE_PTR(copier->stream));
    copier_remove_helper(copier->backend, copier->id);
}

void copier_note_omissions(const cJSON *result, cJSON *notes)
{
    int64_t unnamed = json_get_int(result, "leftOutCount", 0);
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(result, "leftOut")) {
        cJSON_AddItemToArray(notes,
                             json_format("Left out %s: %s.", json_get_string(each, "path") ?: "",
                                         json_get_string(each, "reason") ?: ""));
        unnamed--;
    }
    if (unnamed > 0)
        cJSON_AddItemToArray(notes, json_format("Left out %lld more.", (long long)unnamed));
}

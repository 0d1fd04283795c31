/* A workstation's plain `git push`, to which the controller plays git-receive-pack. */
#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/features/git/push.h"
#include "controller/features/git/serve.h"

#define HOOKS_TIMEOUT_MS ((int64_t)2 * 3600 * 1000) /* a pre-push hook may run a test suite */
#define REQUEST_TIMEOUT_MS (60 * 1000)
#define FAREWELL_TIMEOUT_MS (600 * 1000)

struct plain_push {
    struct push push;
    struct stream *client;
    enum admission admission;
};

static int send_packets(struct stream *client, const struct buf *packets, struct error *err)
{
    SCOPED_TIMEOUT(REQUEST_TIMEOUT_MS);

    int r = packets->overflowed ? -ENOBUFS : stream_write(client, buf_slice(packets));
    return r < 0 ? error_sys(err, r, "cannot answer git") : 0;
}

static void pass_message(const char *line, void *client)
{
    AUTO_BUF struct buf packets = {0};

    push_wire_say(&packets, slice_of(line));
    send_packets(client, &packets, IGNORE_ERROR);
}

static int take_pack(struct push *push, const struct staging *staging, struct error *err)
{
    struct stream *client = CONTAINER_OF(push, struct plain_push, push)->client;

    FOR_EACH_UPDATE(update, &push->request)
        if (*update->new_id)
            return staging_take_pack(staging, client, err);
    return 0;
}

static int advertise(struct plain_push *plain, struct error *err)
{
    struct push *push = &plain->push;
    AUTO_BUF struct buf refs = {0}, packets = {0};
    const char *format = NULL;

    int r = admit_check_writing(plain->admission, push->url, err) ?: push_prepare(push, err);
    r = r ?: mirror_object_format(push->mirror.path, &format, err);
    if (r < 0 || (r = mirror_list_refs(push->mirror.path, &refs, err)) < 0)
        return r;
    push_wire_advertise(&packets, buf_slice(&refs), format);
    return send_packets(plain->client, &packets, err);
}

/* Git runs its hooks now, and they may fetch, so neither a turn nor a lock is held. */
static bool has_request(struct stream *client)
{
    struct slice first;
    SCOPED_TIMEOUT(HOOKS_TIMEOUT_MS);

    return stream_peek(client, &first) == 0 && first.len;
}

static int read_request(struct plain_push *plain, struct error *err)
{
    SCOPED_TIMEOUT(REQUEST_TIMEOUT_MS);

    return push_wire_read_request(plain->client, &plain->push.request, err);
}

/* The rules may have changed while the hooks ran. */
static int carry_out(struct plain_push *plain, struct error *err)
{
    struct push *push = &plain->push;
    struct git_url url;

    settings_refresh();
    admit_count_refs(push->workspace, push->request.count);
    int r = admit_repository(push->workspace, push->url->text, &url, err);
    return r < 0 ? r : admit_check_writing((enum admission)r, push->url, err) ?: push_carry_out(push, err);
}

/* What git on the host said for itself matters only if it came to no verdict. */
static void explain_failure(struct push *push)
{
    struct git_run *run = &push->sending;

    if (!run->exit_code || slice_contains(buf_slice(&run->output), "\t"))
        return;
    const char *advice = git_remote_advice(run->remote, buf_string(&run->errors));
    buf_append(&push->explanation, buf_slice(&run->errors));
    buf_printf(&push->explanation, "%s\n",
               advice ?: "The push failed, perhaps after it had arrived. Pushing again is safe.");
}

/* The counterpart of a call's own entry. */
static void record_outcome(struct push *push, int64_t started_at)
{
    AUTO_JSON cJSON *detail = JSON_OF({"remote", json_string(push->url->text)},
                                      {"refs", json_int((int64_t)push->request.count)});
    AUTO_BUF struct buf trouble = BUF_LIMITED(2 * PUSH_EXPLANATION_MAX);

    buf_append(&trouble, buf_slice(&push->explanation));
    FOR_EACH_UPDATE(update, &push->request)
        if (*update->refusal)
            buf_printf(&trouble, "%s: %s\n", update->ref, update->refusal);
    audit_record(&(struct audit_event){push->who, git_push_tool.name, &push->workspace->record,
                                       .detail = detail,
                                       .error = trouble.len ? buf_string(&trouble) : NULL,
                                       .refused = !push->was_sent, .started_at = started_at});
}

static void discard(void *client)
{
    stream_discard(client);
}

/* Git reads no report before it has sent its whole pack, wanted or not. */
static void report(struct plain_push *plain, bool has_verdicts)
{
    AUTO_BUF struct buf packets = {0};
    struct slice rest = buf_slice(&plain->push.explanation), line;
    AUTO_GROUP struct fiber_group reader = {0};
    SCOPED_TIMEOUT(FAREWELL_TIMEOUT_MS);

    while (slice_split(&rest, '\n', &line)) {
        AUTO_FREE char *marked = xasprintf("berth: %.*s", (int)line.len, line.data);

        push_wire_say(&packets, slice_of(marked));
    }
    push_wire_report(&packets, has_verdicts ? &plain->push.request : &(struct push_request){0});
    fiber_start(&reader, discard, plain->client);
    if (send_packets(plain->client, &packets, IGNORE_ERROR) == 0)
        fiber_group_wait(&reader, 0);
}

static void answer_request(struct plain_push *plain, int64_t started_at)
{
    struct push *push = &plain->push;
    AUTO_SHARE struct budget_share turn = {0};
    struct error err;

    int r = serve_take_turn(push->workspace, &turn, &err) ?: read_request(plain, &err);
    bool is_understood = r == 0;
    if (is_understood && !push->request.count)
        return;
    if (r < 0 || carry_out(plain, &err) < 0) {
        buf_printf(&push->explanation, "%s\n", err.message);
        FOR_EACH_STANDING(update, &push->request)
            ref_update_refuse(update, slice_of(push->was_sent ? "interrupted" : "refused"));
    }
    explain_failure(push);
    record_outcome(push, started_at);
    report(plain, is_understood);
}

void serve_push(struct workspace *workspace, const struct git_url *url, enum admission admission,
                struct budget_share *turn, struct stream *client)
{
    struct rpc_progress messages = {pass_message, client};
    struct plain_push plain = {{workspace, url, "workstation", .means_to_force = true,
                                .messages = &messages, .take_objects = take_pack},
                               client,
                               admission};
    int64_t started_at = wall_ms();
    struct error err;

    int r = advertise(&plain, &err);
    budget_release(turn);
    if (r < 0) {
        buf_puts(&plain.push.explanation, err.message);
        record_outcome(&plain.push, started_at);
        serve_refuse(client, err.message);
    } else if (has_request(client)) {
        answer_request(&plain, started_at);
    }
    stream_finish(client);
    push_free(&plain.push);
}

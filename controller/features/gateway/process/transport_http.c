/*
 * Streamable HTTP, as a client. Each message is posted by a fiber of its own, which outlives the
 * call for long enough to read the response to its end: that keeps the connection for the next.
 *
 * A post stays with the session that it was made in. When the server has forgotten that, another is
 * begun beside it, and each post still learns from its own response whether it has run.
 */
#include "controller/base/fetch.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/process/events.h"
#include "controller/features/gateway/process/oauth.h"
#include "controller/features/gateway/process/transport.h"

#include <microhttpd.h> /* for the names of statuses */

#define SESSION_MAX 512
#define POSTS_MAX 1024
#define COURTESY_MS 1000 /* for what is not needed: the rest of a response, or a goodbye */
#define NOTIFICATION_TIMEOUT_MS (30 * 1000)
#define PING_TIMEOUT_MS (10 * 1000)
#define RETRY_MS 1000
#define RETRY_MS_MAX (5 * 60 * 1000)
#define RESUMPTIONS_MAX 5 /* in a row, with no new event */

#define SESSION_REFUSALS                                                                           \
    "*session?id*,*valid session*,*unknown session*,*session not found*,*session expired*,"        \
    "*not initialized*"

struct http {
    char session[SESSION_MAX];
    struct fiber_group calls, notifications, listener;
    bool listener_tried;
    struct waitq changed;
};

struct post {
    struct upstream *upstream;
    char version[UPSTREAM_VERSION_MAX], session[SESSION_MAX];
    int64_t id; /* of its call, or 0 */
    struct buf body, headers;
};

static struct post post_in_session(struct upstream *upstream)
{
    const struct http *http = upstream->connection;
    struct post post = {.upstream = upstream};

    memcpy(post.version, upstream->version, sizeof(post.version));
    memcpy(post.session, http->session, sizeof(post.session));
    return post;
}

static int send_filled(const struct post *post, struct fetch fetch, const cJSON *filled,
                       struct http_response *response, struct error *err)
{
    const char *token = json_get_string(filled, "token");
    AUTO_FREE char *bearer = token ? xasprintf("Bearer %s", token) : NULL;
    const char *const own[][2] = {{"Accept", "application/json, text/event-stream"},
                                  {"MCP-Protocol-Version", post->version},
                                  {"Mcp-Session-Id", post->session},
                                  {"Authorization", bearer ?: ""}};
    AUTO_BUF struct buf headers = {0};
    const cJSON *each;

    int r = buf_puts(&headers, fetch.headers ?: "");
    cJSON_ArrayForEach(each, json_get(filled, "headers"))
        r = r ?: fetch_add_header(&headers, each->string, slice_of(json_as_string(each)), err);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (r == 0 && *own[i][1])
            r = fetch_add_header(&headers, own[i][0], slice_of(own[i][1]), err);
    fetch.url = json_get_string(filled, "url");
    fetch.headers = buf_string(&headers);
    fetch.any_address = json_get_bool(filled, "skipSsrfCheck", false);
    fetch.https_only = token;
    return r ?: fetch_open(&fetch, response, err);
}

/* The controller knows what the owner must do about it, and always fails with those words. */
static int report_refusal(struct upstream *upstream, const struct http_response *response,
                          struct error *err)
{
    AUTO_FREE char *challenge = slice_to_string(http_header(response, "WWW-Authenticate"));
    AUTO_FREE char *error = oauth_challenge_parameter(challenge, "error");
    AUTO_JSON cJSON *unused = NULL;
    cJSON *refusal =
        JSON_OF({"status", json_int(response->status)}, {"challenge", json_string(challenge)},
                {"wantsScope", json_bool(streq(error, "insufficient_scope"))});

    return upstream_fill(upstream, refusal, &unused, NULL, err);
}

/* A request that was refused for its token has not run, so it is safe to send again. */
static int send_request(const struct post *post, struct fetch fetch, struct http_response *response,
                        struct error *err)
{
    struct upstream *upstream = post->upstream;
    AUTO_JSON cJSON *filled = NULL, *renewed = NULL;

    int r = upstream_fill(upstream, cJSON_CreateObject(), &filled, NULL, err)
                ?: send_filled(post, fetch, filled, response, err);
    const char *token = json_get_string(filled, "token");
    if (r == 0 && response->status == MHD_HTTP_UNAUTHORIZED && token)
        r = upstream_fill(upstream, JSON_OF({"rejected", json_string(token)}), &renewed, NULL, err);
    if (json_get_string(renewed, "token")) {
        http_response_close(response);
        r = send_filled(post, fetch, renewed, response, err);
    }
    if (r == 0 &&
        (response->status == MHD_HTTP_UNAUTHORIZED || response->status == MHD_HTTP_FORBIDDEN))
        return report_refusal(upstream, response, err);
    return r;
}

static bool is_event_stream(const struct http_response *response)
{
    struct slice type = http_header(response, "Content-Type");
    const char *wanted = "text/event-stream";

    return response->status / 100 == 2 &&
           slice_is_any_case(slice_head(type, strlen(wanted)), wanted);
}

static int open_events(const struct post *post, const struct events *events,
                       struct http_response *response, struct error *err)
{
    AUTO_BUF struct buf headers = {0};

    http_response_close(response);
    if (*events->last_id)
        fetch_add_header(&headers, "Last-Event-ID", slice_of(events->last_id), err);
    int r =
        send_request(post, (struct fetch){"GET", .headers = buf_string(&headers)}, response, err);
    if (r == 0 && !is_event_stream(response))
        return error_set(err, EOPNOTSUPP, "it closed the stream, and will not resume it");
    return r;
}

/* Until the stream ends or, if it carries a call, that call is over. */
static int relay_events(struct upstream *upstream, struct events *events, struct stream *body,
                        int64_t id)
{
    AUTO_BUF struct buf data = BUF_LIMITED(SERVER_MESSAGE_MAX);
    int r = 0;

    while ((!id || upstream_find_call(upstream, id)) && (r = events_read(events, body, &data)) > 0)
        upstream_receive(upstream, &data, id);
    return MIN(r, 0);
}

/* A legacy server may close a stream early, for the client to take it up again. */
static int follow_events(const struct post *post, struct http_response *response, struct error *err)
{
    struct upstream *upstream = post->upstream;
    struct events events = {.retry_ms = RETRY_MS};

    for (int fruitless = 0;;) {
        struct events before = events;

        int r = relay_events(upstream, &events, response->body, post->id);
        if (!upstream_find_call(upstream, post->id))
            return 0;
        if (r == -EMSGSIZE)
            return error_set(err, r, SERVER_MESSAGE_TOO_LARGE);
        fruitless = streq(before.last_id, events.last_id) ? fruitless + 1 : 0;
        if (upstream->modern || !*events.last_id || fruitless > RESUMPTIONS_MAX ||
            fiber_sleep(events.retry_ms) < 0)
            return error_set(err, ECONNRESET,
                             "it closed the stream before replying, so the call may or may not "
                             "have run");
        if ((r = open_events(post, &events, response, err)) < 0)
            return r;
    }
}

/* Servers built on the SDKs' examples answer 400 to a session that they have forgotten, not 404. */
static bool refuses_session(const struct post *post)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_FREE char *ping = xasprintf("{\"jsonrpc\":\"2.0\",\"id\":%lld,\"method\":\"ping\"}",
                                     (long long)++post->upstream->last_id);
    struct fetch fetch = {"POST", .headers = FETCH_SENDS_JSON, .body = slice_of(ping)};
    SCOPED_TIMEOUT(PING_TIMEOUT_MS);

    return send_request(post, fetch, &response, IGNORE_ERROR) == 0 &&
           (response.status == MHD_HTTP_BAD_REQUEST || response.status == MHD_HTTP_NOT_FOUND);
}

/* A reply to the call itself that does not blame the session may come from a tool that has run. */
static bool may_have_run(struct slice body)
{
    struct slice reply = slice_trim(body);
    AUTO_BUF struct buf words = {0};

    json_unquote(&words, json_member(json_member(reply, "error"), "message"));
    return json_kind(json_member(reply, "id")) == JSON_NUMBER &&
           !settings_list_has(SESSION_REFUSALS, buf_string(&words) ?: "");
}

/* Of the posts that find a session forgotten, the first has another begun. */
static int leave_session(const struct post *post, struct error *err)
{
    struct http *http = post->upstream->connection;

    if (streq(post->session, http->session)) {
        *http->session = '\0';
        post->upstream->ready = false;
        fiber_wake(&post->upstream->changed);
    }
    return error_set(err, ESTALE, "it has forgotten the session");
}

static int read_reply(const struct post *post, struct http_response *response, struct error *err)
{
    AUTO_BUF struct buf body = BUF_LIMITED(SERVER_MESSAGE_MAX);
    const struct http *http = post->upstream->connection;
    long status = response->status;

    if (status == MHD_HTTP_NOT_FOUND && *post->session)
        return leave_session(post, err);
    if (is_event_stream(response))
        return follow_events(post, response, err);
    if (status >= MHD_HTTP_INTERNAL_SERVER_ERROR || status == MHD_HTTP_TOO_MANY_REQUESTS)
        return error_set(err, EREMOTEIO, "it answered HTTP %ld; try again later", status);
    int r = events_read_body(response->body, &body, err);
    if (r < 0)
        return r;
    bool forgotten = status == MHD_HTTP_BAD_REQUEST && *post->session &&
                     (!streq(post->session, http->session) || refuses_session(post));
    if (!forgotten || may_have_run(buf_slice(&body)))
        upstream_receive(post->upstream, &body, post->id);
    if (forgotten)
        return leave_session(post, err);
    return error_set(err, EPROTO, "it answered HTTP %ld with no MCP reply; is the URL right?",
                     status);
}

/* Its result matters only if the call is still open afterwards. */
static int exchange(struct post *post, struct http_response *response, struct error *err)
{
    struct http *http = post->upstream->connection;
    struct fetch fetch = {"POST", .headers = buf_string(&post->headers),
                          .body = buf_slice(&post->body)};
    SCOPED_TIMEOUT(post->id ? -1 : NOTIFICATION_TIMEOUT_MS);

    int r = send_request(post, fetch, response, err);
    if (r < 0 || !post->id)
        return r;
    if (!*post->version) /* only the answer to `initialize` begins a session */
        slice_copy(http_header(response, "Mcp-Session-Id"), http->session, sizeof(http->session));
    return read_reply(post, response, err);
}

static void run_post(void *argument)
{
    AUTO_FREE struct post *post = argument;
    AUTO_RESPONSE struct http_response response = {0};
    struct upstream_call *call = upstream_find_call(post->upstream, post->id);
    struct error err = {""};

    if (call)
        call->carrier = fiber_self();
    int r = call || !post->id ? exchange(post, &response, &err) : 0;

    /* The words may quote a redirect, which can repeat a secret of the URL. */
    upstream_mask(post->upstream, &(struct buf){.data = err.message, .len = strlen(err.message)});
    if ((call = upstream_find_call(post->upstream, post->id)))
        upstream_fail_call(call, r, err.message);
    buf_free(&post->body);
    buf_free(&post->headers);

    SCOPED_TIMEOUT(COURTESY_MS);
    if (response.body)
        stream_discard(response.body);
}

static void send_post(struct upstream *upstream, struct slice message, struct upstream_call *call)
{
    struct http *http = upstream->connection;

    if (!call && http->notifications.count >= POSTS_MAX)
        return;
    struct post *post = NEW(struct post);
    *post = post_in_session(upstream);
    post->id = call ? call->id : 0;
    buf_append(&post->body, message);
    buf_puts(&post->headers, FETCH_SENDS_JSON);
    if (call && upstream->modern)
        mirror_request(&post->headers, call);
    fiber_start(call ? &http->calls : &http->notifications, run_post, post);
}

/* The legacy stream for what belongs to no request. A server need not have one. */
static void listen_for_events(void *argument)
{
    struct upstream *upstream = argument;
    struct http *http = upstream->connection;
    AUTO_RESPONSE struct http_response response = {0};
    const struct post post = post_in_session(upstream);
    struct events events = {.retry_ms = RETRY_MS};
    struct error err;

    for (int64_t pause = RETRY_MS;; pause = MIN(2 * pause, RETRY_MS_MAX)) {
        int r = open_events(&post, &events, &response, &err);

        http->listener_tried = true;
        fiber_wake(&http->changed);
        if (r == 0) {
            relay_events(upstream, &events, response.body, 0);
            pause = MAX(events.retry_ms, RETRY_MS);
        }
        if (r == -EOPNOTSUPP || r == -EACCES || fiber_sleep(pause) < 0)
            return;
    }
}

/* No call may overtake notifications/initialized, or be asked a question before we listen. */
static void established(struct upstream *upstream)
{
    struct http *http = upstream->connection;

    if (upstream->modern || fiber_group_wait(&http->notifications, 0) < 0)
        return;
    SCOPED_TIMEOUT(COURTESY_MS);
    fiber_start(&http->listener, listen_for_events, upstream);
    while (!http->listener_tried && fiber_wait(&http->changed) == 0)
        continue;
}

static int open_http(struct upstream *upstream, UNUSED struct error *err)
{
    struct http *http = upstream->connection = upstream->connection ?: NEW(struct http);

    fiber_group_stop(&http->listener); /* that of a forgotten session */
    http->listener_tried = false;
    return 0;
}

static void close_http(struct upstream *upstream)
{
    struct http *http = upstream->connection;
    AUTO_RESPONSE struct http_response response = {0};

    if (!http)
        return;
    fiber_group_stop(&http->listener);
    fiber_group_stop(&http->calls);
    fiber_group_stop(&http->notifications);
    if (*http->session) {
        const struct post post = post_in_session(upstream);
        SCOPED_TIMEOUT(COURTESY_MS);
        send_request(&post, (struct fetch){.method = "DELETE"}, &response, IGNORE_ERROR);
    }
    free(TAKE_PTR(upstream->connection));
}

const struct transport transport_http = {open_http, send_post, established, close_http};

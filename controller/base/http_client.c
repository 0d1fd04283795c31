#include "controller/base/http_client.h"

#include <event2/event.h>

#define HEADERS_MAX (64 * KIB)
#define BODY_BACKLOG (256 * KIB) /* the transfer pauses while this much is unread */

struct transfer {
    struct stream stream;
    CURL *curl;
    struct curl_slist *request_headers;
    struct buf headers, body;
    struct waitq changed;
    bool headers_done, paused, done;
    CURLcode result;
    char reason[CURL_ERROR_SIZE];
};

static CURLM *multi;
static struct event *timer;

static void on_activity(evutil_socket_t fd, short events, UNUSED void *argument)
{
    int action =
        (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int unused;

    curl_multi_socket_action(multi, fd < 0 ? CURL_SOCKET_TIMEOUT : fd, action, &unused);
    for (CURLMsg *message; (message = curl_multi_info_read(multi, &unused));) {
        struct transfer *transfer;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        transfer->done = true;
        transfer->result = message->data.result;
        fiber_wake(&transfer->changed);
    }
}

static int watch_socket(UNUSED CURL *curl, curl_socket_t fd, int what, UNUSED void *argument,
                        void *event)
{
    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);

    if (event)
        event_free(TAKE_PTR(event));
    if (what != CURL_POLL_REMOVE) {
        event = event_new(fiber_event_base(), fd, (short)(events | EV_PERSIST), on_activity, NULL);
        if (!event || event_add(event, NULL) < 0)
            return -1;
    }
    curl_multi_assign(multi, fd, event);
    return 0;
}

static int set_timer(UNUSED CURLM *handle, long ms, UNUSED void *argument)
{
    return ms < 0 ? event_del(timer)
                  : event_add(timer, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

static bool prepare(void)
{
    if (!timer)
        timer = evtimer_new(fiber_event_base(), on_activity, NULL);
    if (timer && !multi && (multi = curl_multi_init())) {
        curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
        curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    }
    return multi;
}

void http_client_close(void)
{
    if (multi)
        curl_multi_cleanup(multi);
    multi = NULL;
    if (timer)
        event_free(TAKE_PTR(timer));
}

static size_t on_header(char *data, UNUSED size_t one, size_t len, void *argument)
{
    struct transfer *transfer = argument;
    long status = 0;

    if (slice_trim(SLICE(data, len)).len)
        return buf_append(&transfer->headers, SLICE(data, len)) < 0 ? 0 : len;

    /* What ends here may be only an interim response, or a proxy's. */
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    transfer->headers_done = status >= 200;
    if (transfer->headers_done)
        fiber_wake(&transfer->changed);
    else
        buf_clear(&transfer->headers);
    return len;
}

static size_t on_body(char *data, UNUSED size_t one, size_t len, void *argument)
{
    struct transfer *transfer = argument;

    transfer->paused = transfer->body.len >= BODY_BACKLOG;
    if (transfer->paused)
        return CURL_WRITEFUNC_PAUSE;
    fiber_wake(&transfer->changed);
    return buf_append(&transfer->body, SLICE(data, len)) < 0 ? 0 : len;
}

static ssize_t transfer_read(struct stream *stream, void *data, size_t size)
{
    struct transfer *transfer = CONTAINER_OF(stream, struct transfer, stream);

    while (transfer->body.len == 0) {
        if (TAKE_VALUE(transfer->paused, false)) {
            curl_easy_pause(transfer->curl, CURLPAUSE_CONT);
            continue;
        }
        if (transfer->done)
            return transfer->result == CURLE_OK ? 0 : -ECONNRESET;
        int r = fiber_wait(&transfer->changed);
        if (r < 0)
            return r;
    }
    size = MIN(size, transfer->body.len);
    memcpy(data, transfer->body.data, size);
    buf_consume(&transfer->body, size);
    return (ssize_t)size;
}

static void transfer_close(struct stream *stream)
{
    struct transfer *transfer = CONTAINER_OF(stream, struct transfer, stream);

    curl_multi_remove_handle(multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->request_headers);
    buf_free(&transfer->headers);
    buf_free(&transfer->body);
    free(transfer);
}

static int describe(struct transfer *transfer, const struct http_request *request,
                    struct error *err)
{
    CURL *curl = transfer->curl;

    transfer->request_headers = curl_slist_append(NULL, "Expect:");
    for (const char *const *header = request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n"))
            return error_set(err, EINVAL, "the header %.*s holds a line break",
                             (int)strcspn(*header, ":\r\n"), *header);
        if (!transfer->request_headers || !curl_slist_append(transfer->request_headers, *header))
            return error_sys(err, ENOMEM, "cannot make an HTTP request");
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->request_headers);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body.len || streq(request->method, "POST")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, request->body.data ?: "");
    }
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->reason);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (request->configure)
        request->configure(curl, request->context);
    return 0;
}

int http_open(const struct http_request *request, struct http_response *response, struct error *err)
{
    static const struct stream_ops ops = {transfer_read, .close = transfer_close};
    CURL *curl = prepare() ? curl_easy_init() : NULL;
    if (!curl)
        return error_sys(err, ENOMEM, "cannot make an HTTP request");

    struct transfer *transfer = NEW(struct transfer);
    AUTO_STREAM struct stream *body = &transfer->stream;
    body->ops = &ops;
    transfer->curl = curl;
    transfer->headers.max = HEADERS_MAX;
    int r = describe(transfer, request, err);
    if (r < 0)
        return r;
    if (curl_multi_add_handle(multi, curl) != CURLM_OK)
        return error_sys(err, ENOMEM, "cannot make an HTTP request");

    while (!transfer->headers_done && !transfer->done)
        if ((r = fiber_wait(&transfer->changed)) < 0)
            return error_sys(err, r, "no answer came");
    if (!transfer->headers_done) {
        bool unsent = transfer->result == CURLE_COULDNT_CONNECT ||
                      transfer->result == CURLE_COULDNT_RESOLVE_HOST;
        return error_set(err, unsent ? ECONNREFUSED : ECONNRESET, "%s",
                         *transfer->reason ? transfer->reason
                                           : curl_easy_strerror(transfer->result));
    }
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    response->headers = TAKE_VALUE(transfer->headers, BUF_LIMITED(HEADERS_MAX));
    response->body = TAKE_PTR(body);
    return 0;
}

int http_read_body(struct http_response *response, struct buf *out, struct error *err)
{
    int r = stream_read_all(response->body, out);

    if (r < 0 && !out->overflowed)
        return error_sys(err, r, "the answer was cut short");
    return buf_check(out, "the answer", err);
}

struct slice http_header(const struct http_response *response, const char *name)
{
    struct slice line, key;

    for (struct slice rest = buf_slice(&response->headers); slice_split(&rest, '\n', &line);)
        if (slice_split(&line, ':', &key) && slice_is_any_case(key, name))
            return slice_trim(line);
    return SLICE_NONE;
}

void http_response_close(struct http_response *response)
{
    stream_close(TAKE_PTR(response->body));
    buf_free(&response->headers);
}

char *http_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = xstrdup(escaped ?: "");

    curl_free(escaped);
    return copy;
}

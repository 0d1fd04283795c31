/* What a workstation and a secret's host send through the injector, and the hosts that owners type.
 */
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/process/relay.h"
#include "controller/features/secrets/process/websocket.h"
#include "tests/fuzz/support/fuzz.h"

#define HOST "api.example"
#define KEY "key/Of+Ours-0123"
#define OTHER_KEY "Zzz/Qq+Xxxx-9876"

/* Whatever the cuts, it is a plain replacement; and how much has left says nothing of the key. */
static void check_masker(struct slice input)
{
    CLEANUP(mask_set_free) struct mask_set set = {0}, other_set = {0};
    CLEANUP(masker_free) struct masker masker = {.set = &set}, other = {.set = &other_set};
    AUTO_BUF struct buf out = {0}, other_out = {0}, whole = {0};
    size_t piece = fuzz_piece(input);

    mask_set_add(&set, KEY);
    mask_set_add(&other_set, OTHER_KEY);
    for (struct slice rest = input; rest.len; rest = slice_skip(rest, piece)) {
        masker_feed(&masker, fuzz_copy(slice_head(rest, piece)), &out);
        masker_feed(&other, slice_head(rest, piece), &other_out);
        ensure(out.len == other_out.len);
        ensure(!slice_ends_with(slice_head(rest, piece), "\n") || !masker.held.len);
    }
    masker_finish(&masker, &out);
    buf_append(&whole, input);
    mask_set_apply(&set, &whole, 0);
    ensure(slice_equal(buf_slice(&out), buf_slice(&whole)));
    ensure(out.len == input.len && !slice_contains(buf_slice(&out), KEY));
}

/* Wherever a key is cut, no more of it leaves than the quarter that a pause gives away. */
static void check_cut(struct slice input)
{
    CLEANUP(mask_set_free) struct mask_set set = {0};
    CLEANUP(masker_free) struct masker masker = {.set = &set};
    AUTO_BUF struct buf out = {0};
    struct slice part = slice_head(slice_of(KEY), input.len % strlen(KEY));

    mask_set_add(&set, KEY);
    masker_feed(&masker, input, &out);
    for (size_t i = 0; i < part.len; i++) {
        masker_feed(&masker, SLICE(part.data + i, 1), &out);
        masker_pause(&masker, &out);
    }
    masker_finish_cut(&masker, &out);
    ensure(out.len == input.len + part.len);
    for (size_t i = input.len + strlen(KEY) / 4; i < out.len; i++)
        ensure(out.data[i] == '*');
}

/* What it sends is itself a server's frames, with nothing left to mask. */
static void check_websocket(struct slice input)
{
    CLEANUP(mask_set_free) struct mask_set set = {0}, nothing = {0};
    CLEANUP(websocket_free)
    struct websocket first = {.masker.set = &set}, second = {.masker.set = &nothing};
    AUTO_BUF struct buf out = {0}, again = {0};
    size_t piece = fuzz_piece(input);

    mask_set_add(&set, KEY);
    for (struct slice rest = input; rest.len; rest = slice_skip(rest, piece))
        if (websocket_mask(&first, fuzz_copy(slice_head(rest, piece)), &out) < 0)
            break;
    ensure(websocket_mask(&second, buf_slice(&out), &again) == 0);
    ensure(slice_equal(buf_slice(&out), buf_slice(&again)) && !second.header_len);
}

/* A host that answers only when it has been asked. */
struct host {
    struct stream stream, *bytes;
    const struct relay *relay;
};

static ssize_t host_read(struct stream *stream, void *data, size_t size)
{
    struct host *host = CONTAINER_OF(stream, struct host, stream);
    int r = 0;

    while (r == 0 && !host->relay->in_flight)
        r = fiber_share();
    return r ?: stream_read(host->bytes, data, size);
}

static ssize_t host_write(struct stream *stream, struct slice bytes)
{
    return stream_write(CONTAINER_OF(stream, struct host, stream)->bytes, bytes)
               ?: (ssize_t)bytes.len;
}

static void check_event(UNUSED struct relay *relay, const cJSON *event)
{
    ensure(json_get(event, "error") || json_get(event, "secrets")->child);
}

/* Each request that the host is sent reads as one, and is for that host. */
static void check_requests(struct slice sent)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(sent, sent.len + 1, NULL);
    AUTO_MESSAGE struct message request = {stream, .type = HTTP_REQUEST};
    struct slice host;

    while (!request.upgrades && message_await(&request) > 0) {
        int r = message_read_head(&request, false, IGNORE_ERROR);
        if (r == -EMSGSIZE)
            return;
        ensure(r == 0 && message_find_header(&request, "Host", &host) == 1);
        ensure(slice_is_any_case(host, HOST) || slice_is_any_case(host, HOST ":443"));
        while (r == 0 && !request.is_complete)
            r = message_read_more(&request, IGNORE_ERROR);
        ensure(r == 0 || r == -ECONNRESET);
    }
}

static void check_relay(struct slice input)
{
    static const struct stream_ops ops = {host_read, .write = host_write};
    struct slice requests = fuzz_take_field(&input);
    AUTO_BUF struct buf to_client = {0}, to_host = {0};
    AUTO_STREAM struct stream *client = fuzz_stream(requests, fuzz_piece(input), &to_client),
                              *replies = fuzz_stream(input, fuzz_piece(requests), &to_host);
    struct host host = {.stream.ops = &ops, .bytes = replies};
    CLEANUP(relay_free)
    struct relay relay = {HOST, 443, client, &host.stream, .report = check_event};

    host.relay = &relay;
    relay_set_keys(&relay, JSON_OF({"KEY", JSON_OF({"placeholder", json_string("PLACE")},
                                                   {"value", json_string(KEY)})}));
    relay_run(&relay);
    ensure(!slice_contains(buf_slice(&to_client), KEY));
    ensure(slice_contains(requests, KEY) || slice_contains(requests, "PLACE") ||
           !slice_contains(buf_slice(&to_host), KEY));
    check_requests(buf_slice(&to_host));
}

static void check_host(struct slice typed)
{
    AUTO_BUF struct buf spelling = {0}, again = {0};

    if (grant_parse_host(typed, &spelling, IGNORE_ERROR) < 0)
        return;
    ensure(grant_parse_host(fuzz_copy(buf_slice(&spelling)), &again, IGNORE_ERROR) == 0);
    ensure(slice_equal(buf_slice(&spelling), buf_slice(&again)));
    ensure(!fuzz_has_any(buf_slice(&spelling), ", /"));
}

void fuzz(struct slice input)
{
    check_masker(input);
    check_cut(input);
    check_websocket(input);
    check_host(input);
    fuzz_in_fiber(check_relay, input);
}

/* DNS queries, TLS hellos and HTTP requests from inside; a proxy's answer; what the agent is told.
 */
#include "agent/exec/refusals.h"
#include "agent/network/carry.h"
#include "init/filter/client_hello.h"
#include "init/filter/proxy_status.h"
#include "init/filter/question.h"
#include "init/filter/request.h"
#include "tests/fuzz/support/fuzz.h"

#define DNS_HEADER_BYTES 12
#define DNS_TYPE_AND_CLASS_BYTES 4

/* A name ends up in a command that the owner is told to run. */
static void check_name(const char *name)
{
    char again[DNS_NAME_SIZE];

    ensure(dns_name_parse(slice_of(name), again) && streq(again, name));
    ensure(!name[strspn(name, LOWER_CASE_AND_DIGITS "._-")] && *name != '-' && strchr(name, '.'));
    ensure(dns_name_matches(slice_of(name), name));
}

/* What goes on to the name server is decided by the name and the type alone. */
static void check_query(struct slice input)
{
    struct dns_packet query = {.len = MIN(input.len, DNS_PACKET_MAX)};
    struct question question, reread;

    if (query.len)
        memcpy(query.bytes, input.data, query.len);
    if (!question_parse(&query, &question))
        return;
    struct dns_packet answer = query;
    question_answer(&answer, &question, 0, &(struct in_addr){0});
    ensure(answer.len <= DNS_PACKET_MAX && !question_parse(&answer, &reread));
    if (!*question.name)
        return;

    check_name(question.name);
    question_strip(&query, &question);
    ensure(question_parse(&query, &reread) && reread.type == question.type);
    ensure(query.len == DNS_HEADER_BYTES + strlen(question.name) + 2 + DNS_TYPE_AND_CLASS_BYTES);
    for (size_t i = 0; question.name[i]; i++)
        ensure(question.name[i] == '.' ||
               query.bytes[DNS_HEADER_BYTES + 1 + i] == (uint8_t)question.name[i]);
}

/* Appends what would be sent on. */
static int read_hello(struct slice input, size_t piece, struct buf *sent,
                      struct client_hello *hello)
{
    AUTO_STREAM struct stream *client = fuzz_stream(input, piece, NULL);

    return client_hello_read(client, sent, hello);
}

static void check_hello(struct slice input)
{
    struct client_hello whole, in_pieces;
    AUTO_BUF struct buf sent = {0}, sent_in_pieces = {0};

    int r = read_hello(input, SIZE_MAX, &sent, &whole);
    ensure(r == read_hello(input, fuzz_piece(input), &sent_in_pieces, &in_pieces));
    if (r < 0)
        return;
    ensure(streq(whole.name, in_pieces.name) && whole.lacks_http1 == in_pieces.lacks_http1);
    ensure(slice_equal(buf_slice(&sent), slice_head(input, sent.len)));
    if (*whole.name)
        check_name(whole.name);
}

/* As the most lenient server would count them: any line that begins so, however it ends. */
static size_t count_headers(struct slice head, const char *name)
{
    size_t count = 0;

    for (size_t i = 1; i < head.len; i++) {
        struct slice line = slice_trim(slice_skip(head, i));

        count += head.data[i - 1] == '\n' &&
                 slice_is_any_case(slice_head(line, strlen(name)), name) &&
                 slice_starts_with(slice_trim(slice_skip(line, strlen(name))), ":");
    }
    return count;
}

static void check_head(const struct plain_request *request)
{
    struct slice head = buf_slice(&request->head);
    struct ip_range address;
    struct place reread;

    ensure(slice_ends_with(head, "\r\n\r\n") && count_headers(head, "Host") <= 1);
    ensure(count_headers(head, "Content-Length") + count_headers(head, "Transfer-Encoding") ==
           (request->body != BODY_NONE));
    ensure(count_headers(head, "Upgrade") == (request->upgrade_at != 0));
    for (size_t i = 0; i < head.len; i++)
        ensure(head.data[i] && (head.data[i] == '\n') == (i && head.data[i - 1] == '\r'));
    if (!*request->place.host)
        return;
    ensure(place_parse(slice_of(PLACE_TEXT(&request->place)), &reread));
    ensure(streq(reread.host, request->place.host) && reread.port == request->place.port);
    if (!place_address(&reread, &address))
        check_name(reread.host);
}

static int read_body(struct stream *client, struct plain_request *request, struct buf *sent)
{
    AUTO_BUF struct buf framing = {0};
    int64_t bytes;
    char byte;
    int r;

    while ((r = plain_request_next_piece(client, request, &framing, &bytes)) > 0) {
        ensure(bytes >= 0);
        for (buf_append(sent, buf_slice(&framing)); bytes > 0; bytes--)
            if (stream_read(client, &byte, 1) != 1 || buf_putc(sent, byte) < 0)
                return -EPIPE;
    }
    return r;
}

/* Returns how many whole requests there are. */
static size_t read_requests(struct slice input, size_t piece)
{
    AUTO_STREAM struct stream *client = fuzz_stream(input, piece, NULL);
    AUTO_REQUEST struct plain_request request = {0};
    AUTO_BUF struct buf sent = {0};
    size_t count = 0;

    for (; plain_request_read(client, &request) > 0; count++) {
        check_head(&request);
        buf_append(&sent, buf_slice(&request.head));
        plain_request_forbid_upgrade(&request);
        ensure(count_headers(buf_slice(&request.head), "Upgrade") == 0);
        if (read_body(client, &request, &sent) < 0)
            break;
    }
    ensure(slice_equal(buf_slice(&sent), slice_head(input, sent.len)));
    return count;
}

/* A tunnel opens only on a status line, and begins right after the first empty line. */
static void check_proxy_answer(struct slice input)
{
    AUTO_STREAM struct stream *proxy = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_BUF struct buf tunnel = {0};
    struct slice line = SLICE_NONE;

    int status = proxy_status_read(proxy);
    if (status < 0)
        return;
    ensure(slice_split(&input, '\n', &line) && slice_eat(&line, "HTTP/1."));
    ensure(strtol(fuzz_string(slice_skip(line, 1)), NULL, 10) == status);
    while (slice_split(&input, '\n', &line) && slice_trim(line).len)
        continue;
    ensure(stream_read_all(proxy, &tunnel) == 0 && slice_equal(buf_slice(&tunnel), input));
}

/* The line before a carried connection is taken, and not a byte of the client's hello. */
static void check_carried_place(struct slice input)
{
    AUTO_STREAM struct stream *client = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_BUF struct buf line = {0}, hello = {0};
    struct slice host, first = SLICE_NONE;
    int64_t port;

    if (carry_read_place(client, &line, &host, &port) < 0)
        return;
    ensure(slice_split(&input, '\n', &first) && slice_equal(host, slice_head(first, host.len)));
    ensure(port > 0 && strtol(fuzz_string(slice_skip(first, host.len + 1)), NULL, 10) == port);
    ensure(stream_read_all(client, &hello) == 0 && slice_equal(buf_slice(&hello), input));
}

static void check_carried_tunnel(struct slice input)
{
    AUTO_STREAM struct stream *filter = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_BUF struct buf tunnel = {0};
    struct slice line;

    if (carry_ask_for_tunnel(filter, "a.example", 443, IGNORE_ERROR) < 0)
        return;
    ensure(slice_eat(&input, "HTTP/1.1 200 "));
    ensure(slice_split(&input, '\n', &line) && slice_split(&input, '\n', &line));
    ensure(stream_read_all(filter, &tunnel) == 0 && slice_equal(buf_slice(&tunnel), input));
}

static void check_streams(struct slice input)
{
    check_hello(input);
    check_proxy_answer(input);
    check_carried_place(input);
    check_carried_tunnel(input);
    ensure(read_requests(input, SIZE_MAX) == read_requests(input, fuzz_piece(input)));
}

/* Any process inside can send these, and the targets end up in a command for the owner. */
static void check_messages(struct slice input)
{
    struct refusals refusals = {0};
    struct slice line;

    refusals_watch(&refusals);
    for (struct slice rest = input; slice_split(&rest, '\n', &line);)
        refusals_add_message(fuzz_copy(line));
    AUTO_FREE char *advice = refusals_take(&refusals);
    if (advice) {
        const char *command = strchr(advice, '`') + 1;

        ensure(streq(command + strspn(command, LOWER_CASE_AND_DIGITS "._-:[],"), "`."));
    }
    refusals_add_message(input);
    free(refusals_take(&refusals));
    refusals_unwatch(&refusals);
}

void fuzz(struct slice input)
{
    plain_request_begins(input, false);
    check_query(input);
    check_messages(input);
    fuzz_in_fiber(check_streams, input);
}

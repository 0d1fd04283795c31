#include "controller/features/secrets/process/request.h"

#include "lib/base/digest.h"

#define HTTPS_PORT 443
#define BASIC "Basic "
#define FILLED_HEADER_MAX MESSAGE_HEAD_MAX

/* These are written afresh, or left out: an extension or a trailer could not be masked. */
static const char *const dropped_headers[] = {
    "Accept-Encoding", "Connection", "Sec-WebSocket-Extensions", "TE",
    "Trailer",         "Upgrade",    "Transfer-Encoding",        NULL,
};

static bool names_host(struct slice header, const char *host, uint16_t port)
{
    AUTO_FREE char *with_port = xasprintf("%s:%u", host, port);

    return slice_is_any_case(header, with_port) ||
           (port == HTTPS_PORT && slice_is_any_case(header, host));
}

int request_check(const struct message *request, const char *host, uint16_t port, struct error *err)
{
    struct slice target = buf_slice(&request->subject), header;

    if (message_find_header(request, "Host", &header) != 1 || !names_host(header, host, port))
        return error_set(err, EPERM, "its Host header is not %s, which its TLS handshake named",
                         host);
    if (streq(request->method, "CONNECT") ||
        !(slice_starts_with(target, "/") || slice_is(target, "*")))
        return error_set(err, EPERM, "it asks %s to be a proxy", host);
    return 0;
}

bool request_wants_websocket(const struct message *request)
{
    struct slice protocol;

    return request->upgrades && request->is_complete &&
           message_find_header(request, "Upgrade", &protocol) == 1 &&
           slice_is_any_case(protocol, "websocket");
}

/* Returns the key whose placeholder comes first in `text`, and sets *at; or NULL. */
static const cJSON *find_placeholder(struct slice text, const cJSON *keys, size_t *at)
{
    const cJSON *key, *first = NULL;

    *at = text.len;
    cJSON_ArrayForEach(key, keys) {
        const char *placeholder = json_get_string(key, "placeholder");
        const char *found = memmem(text.data, text.len, placeholder, strlen(placeholder));

        if (found && (size_t)(found - text.data) < *at) {
            *at = (size_t)(found - text.data);
            first = key;
        }
    }
    return first;
}

/* Returns whether there was a placeholder. */
static bool fill(struct buf *out, struct slice text, const cJSON *keys, cJSON *used)
{
    bool any = false;
    size_t at;

    for (const cJSON *key; !out->overflowed && (key = find_placeholder(text, keys, &at));) {
        buf_append(out, slice_head(text, at));
        buf_puts(out, json_get_string(key, "value"));
        text = slice_skip(text, at + strlen(json_get_string(key, "placeholder")));
        json_set(used, key->string, cJSON_Duplicate(key, true));
        any = true;
    }
    buf_append(out, text);
    return any;
}

static bool fill_basic(struct buf *out, struct slice value, const cJSON *keys, cJSON *used)
{
    AUTO_BUF struct buf decoded = {0}, filled = BUF_LIMITED(FILLED_HEADER_MAX);
    struct slice scheme = slice_head(value, strlen(BASIC));

    if (!slice_is_any_case(scheme, BASIC) ||
        base64_decode_append(&decoded, slice_skip(value, scheme.len)) < 0 ||
        !fill(&filled, buf_slice(&decoded), keys, used))
        return false;
    buf_append(out, scheme);
    base64_append(out, buf_slice(&filled));
    out->overflowed |= filled.overflowed;
    return true;
}

/* A reply is unpacked to be masked, which can be done for gzip, and not for a range of it. */
static const char *choose_encoding(const struct message *request)
{
    struct slice accepted = slice_of("");

    message_find_header(request, "Accept-Encoding", &accepted);
    return slice_contains(accepted, "gzip") && !message_find_header(request, "Range", NULL)
               ? "gzip"
               : "identity";
}

/* Asked to close, some hosts leave the length out, and a cut would pass for the end of a reply. */
static void put_connection_headers(struct buf *out, const struct message *request)
{
    buf_printf(out, "Accept-Encoding: %s\r\n", choose_encoding(request));
    if (request->is_chunked)
        buf_puts(out, "Transfer-Encoding: chunked\r\n");
    if (request_wants_websocket(request))
        buf_puts(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
}

int request_put_head(struct buf *out, const struct message *request, const cJSON *keys, cJSON *used,
                     struct error *err)
{
    AUTO_BUF struct buf head = BUF_LIMITED(2 * MESSAGE_HEAD_MAX);
    struct slice name, value;

    buf_printf(&head, "%s ", request->method);
    buf_append(&head, buf_slice(&request->subject));
    /* A reply in HTTP/1.0 ends wherever its connection is cut, which could be within a key. */
    buf_puts(&head, " HTTP/1.1\r\n");
    for (struct slice rest = buf_slice(&request->headers);
         message_next_header(&rest, &name, &value);) {
        if (message_header_is(name, dropped_headers))
            continue;
        buf_append(&head, name);
        buf_puts(&head, ": ");
        if (!fill_basic(&head, value, keys, used))
            fill(&head, value, keys, used);
        buf_puts(&head, "\r\n");
    }
    put_connection_headers(&head, request);
    buf_puts(&head, "\r\n");
    if (head.overflowed)
        return error_set(err, EMSGSIZE, "its headers are too large, with the keys in them");
    return buf_append(out, buf_slice(&head));
}

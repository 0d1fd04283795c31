#include "controller/features/git/push_wire.h"

#include "lib/base/utf8.h"

#define HEX_DIGITS "0123456789abcdef"
#define LENGTH_DIGITS 4
#define FLUSH "0000"
#define PAYLOAD_MAX (4 * KIB) /* less than git's, and more than anything that we take */
#define SHALLOW_MAX 100000
#define CAPABILITIES "report-status delete-refs side-band-64k quiet atomic ofs-delta push-options"

enum band {
    BAND_REPORT = 1,
    BAND_MESSAGES = 2,
};

struct ref_update *push_request_add(struct push_request *request)
{
    request->updates =
        xreallocarray(request->updates, request->count + 1, sizeof(*request->updates));
    request->updates[request->count] = (struct ref_update){0};
    return &request->updates[request->count++];
}

void push_request_free(struct push_request *request)
{
    free(request->updates);
    cJSON_Delete(request->options);
    *request = (struct push_request){0};
}

void ref_update_refuse(struct ref_update *update, struct slice reason)
{
    reason = reason.len ? slice_head(reason, sizeof(update->refusal) - 1) : slice_of("failed");
    memcpy(update->refusal, reason.data, reason.len);
    update->refusal[reason.len] = '\0';
    utf8_mask_controls(update->refusal, reason.len, "");
}

static int nonsense(struct error *err)
{
    return error_set(err, EPROTO, "that is not git's protocol for a push");
}

static int read_exact(struct stream *git, char *bytes, size_t len, struct error *err)
{
    int r = stream_read_exact(git, bytes, len);

    return r > 0 ? 0 : error_sys(err, r ?: EPIPE, "the push was cut short");
}

/* Returns 1 with a payload, less its newline, that lies in `room`; or 0 for a flush. */
static int read_packet(struct stream *git, char room[PAYLOAD_MAX], struct slice *payload,
                       struct error *err)
{
    char digits[LENGTH_DIGITS + 1] = "";

    int r = read_exact(git, digits, LENGTH_DIGITS, err);
    if (r < 0 || streq(digits, FLUSH))
        return r;
    size_t len = strtoul(digits, NULL, 16);
    if (strspn(digits, HEX_DIGITS) != LENGTH_DIGITS || len <= LENGTH_DIGITS)
        return nonsense(err);
    if ((len -= LENGTH_DIGITS) > PAYLOAD_MAX)
        return error_set(err, EMSGSIZE, "a ref's name or a push option is too long");
    if ((r = read_exact(git, room, len, err)) < 0)
        return r;
    *payload = SLICE(room, len - (room[len - 1] == '\n'));
    return 1;
}

/* One of zeros means none. */
static bool take_id(struct slice *line, char id[GIT_ID_SIZE])
{
    struct slice digits = SLICE_NONE;

    slice_split(line, ' ', &digits);
    if ((digits.len != GIT_SHA1_DIGITS && digits.len != GIT_SHA256_DIGITS) ||
        slice_span(digits, HEX_DIGITS) != digits.len)
        return false;
    return slice_span(digits, "0") == digits.len || slice_copy(digits, id, GIT_ID_SIZE);
}

static bool is_printable(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.data[i] < ' ' || text.data[i] == '\177')
            return false;
    return utf8_is_text(text);
}

static int add_update(struct push_request *request, struct slice line, struct error *err)
{
    struct ref_update update = {0};

    if (!take_id(&line, update.old_id) || !take_id(&line, update.new_id) || !line.len ||
        slice_contains(line, " "))
        return nonsense(err);
    if (!is_printable(line) || !slice_copy(line, update.ref, sizeof(update.ref)))
        return error_set(err, EINVAL, "a branch's or tag's name must be text of at most %d bytes",
                         GIT_BRANCH_MAX);
    FOR_EACH_UPDATE(earlier, request)
        if (streq(earlier->ref, update.ref))
            return nonsense(err);
    if (request->count == PUSH_REFS_MAX)
        return error_set(err, E2BIG, "one push has at most %d refs; push fewer at a time",
                         PUSH_REFS_MAX);
    *push_request_add(request) = update;
    return 0;
}

static void note_capabilities(struct push_request *request, struct slice words)
{
    for (struct slice word; slice_split(&words, ' ', &word);) {
        request->is_atomic |= slice_is(word, "atomic");
        if (slice_is(word, "push-options") && !request->options)
            request->options = cJSON_CreateArray();
    }
}

static int read_options(struct stream *git, cJSON *options, struct error *err)
{
    char room[PAYLOAD_MAX];
    struct slice option;
    int r;

    while ((r = read_packet(git, room, &option, err)) > 0) {
        if (cJSON_GetArraySize(options) == PUSH_OPTIONS_MAX || option.len > PUSH_OPTION_MAX ||
            !is_printable(option))
            return error_set(err, EINVAL,
                             "a push has at most %d options, each a line of at most %d bytes",
                             PUSH_OPTIONS_MAX, PUSH_OPTION_MAX);
        cJSON_AddItemToArray(options, json_text(option));
    }
    return r;
}

int push_wire_read_request(struct stream *git, struct push_request *request, struct error *err)
{
    char room[PAYLOAD_MAX];
    struct slice line;
    size_t shallow = 0;
    int r;

    while ((r = read_packet(git, room, &line, err)) > 0) {
        struct slice command = SLICE_NONE;

        /* Where its history ends is no matter: what it sends must rest on the remote's. */
        if (slice_starts_with(line, "shallow ") && shallow++ < SHALLOW_MAX)
            continue;
        slice_split(&line, '\0', &command);
        note_capabilities(request, line);
        if ((r = add_update(request, command, err)) < 0)
            return r;
    }
    return r == 0 && request->options ? read_options(git, request->options, err) : r;
}

/* A line is "FLAG\tFROM:TO\tSUMMARY (REASON)". */
static void read_verdict(struct slice line, const struct push_request *request, bool *arrived)
{
    struct slice flag = SLICE_NONE, to = SLICE_NONE, from, summary;

    slice_split(&line, '\t', &flag);
    slice_split(&line, '\t', &to);
    slice_split(&to, ':', &from);
    if (slice_ends_with(line, ")") && slice_split(&line, '(', &summary) && line.len)
        line.len--;
    FOR_EACH_STANDING(update, request) {
        if (flag.len != 1 || !slice_is(to, update->ref))
            continue;
        if (slice_span(flag, " +-*="))
            arrived[update - request->updates] = true;
        else
            ref_update_refuse(update, line);
    }
}

void push_wire_read_porcelain(struct slice report, struct push_request *request)
{
    bool arrived[PUSH_REFS_MAX] = {0};

    for (struct slice line; slice_split(&report, '\n', &line);)
        read_verdict(line, request, arrived);
    FOR_EACH_STANDING(update, request)
        if (!arrived[update - request->updates])
            ref_update_refuse(update, slice_of("the push failed"));
}

static void add_packet(struct buf *out, struct slice first, struct slice second)
{
    buf_printf(out, "%04zx", LENGTH_DIGITS + first.len + second.len);
    buf_append(out, first);
    buf_append(out, second);
}

static void add_to_band(struct buf *out, enum band band, struct slice bytes)
{
    for (char mark = (char)band; bytes.len; bytes = slice_skip(bytes, PAYLOAD_MAX))
        add_packet(out, SLICE(&mark, 1), slice_head(bytes, PAYLOAD_MAX));
}

void push_wire_advertise(struct buf *out, struct slice refs, const char *object_format)
{
    int digits = streq(object_format, "sha256") ? GIT_SHA256_DIGITS : GIT_SHA1_DIGITS;
    AUTO_FREE char *none = xasprintf("%0*d capabilities^{}", digits, 0);
    AUTO_BUF struct buf capabilities = {0};
    struct slice line = slice_of(none);

    buf_printf(&capabilities, "%c" CAPABILITIES " object-format=%s\n", '\0', object_format);
    slice_split(&refs, '\n', &line);
    add_packet(out, line.len ? line : slice_of(none), buf_slice(&capabilities));
    while (slice_split(&refs, '\n', &line))
        add_packet(out, line, slice_of("\n"));
    buf_puts(out, FLUSH);
}

void push_wire_refuse(struct buf *out, const char *why)
{
    add_packet(out, slice_of("ERR "), slice_of(why));
}

void push_wire_say(struct buf *out, struct slice line)
{
    add_to_band(out, BAND_MESSAGES, line);
    add_to_band(out, BAND_MESSAGES, slice_of("\n"));
}

void push_wire_report(struct buf *out, const struct push_request *request)
{
    AUTO_BUF struct buf report = {0};

    add_packet(&report, slice_of("unpack ok"), slice_of("\n"));
    FOR_EACH_UPDATE(update, request) {
        AUTO_FREE char *verdict = *update->refusal
                                      ? xasprintf("ng %s %s", update->ref, update->refusal)
                                      : xasprintf("ok %s", update->ref);

        add_packet(&report, slice_of(verdict), slice_of("\n"));
    }
    buf_puts(&report, FLUSH);
    add_to_band(out, BAND_REPORT, buf_slice(&report));
    buf_puts(out, FLUSH);
}

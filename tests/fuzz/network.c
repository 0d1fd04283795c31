/* The smaller parsers of what a peer sends. The first byte chooses one. */
#include "controller/auth/access.h"
#include "controller/base/mask.h"
#include "controller/base/url.h"
#include "controller/features/gateway/process/events.h"
#include "controller/features/gateway/process/oauth.h"
#include "controller/features/gateway/repair.h"
#include "controller/features/gateway/wire.h"
#include "controller/features/git/url.h"
#include "lib/base/utf8.h"
#include "lib/protocol/attach.h"
#include "tests/fuzz/support/fuzz.h"

#define EVENT_MAX 256
#define SECRET "hunter2"

static struct slice read_events(struct slice input, size_t piece)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, piece, NULL);
    AUTO_BUF struct buf data = BUF_LIMITED(EVENT_MAX), story = {0};
    struct events events = {0};
    int r;

    while ((r = events_read(&events, stream, &data)) > 0) {
        buf_printf(&story, "%s %lld %zu ", events.last_id, (long long)events.retry_ms, data.len);
        buf_append(&story, buf_slice(&data));
    }
    /* The id goes back in a header. */
    ensure(!strpbrk(events.last_id, "\r\n"));
    buf_printf(&story, "%d", r);
    return fuzz_copy(buf_slice(&story));
}

static void check_events(struct slice input)
{
    struct slice story = read_events(input, SIZE_MAX);

    ensure(slice_equal(read_events(input, fuzz_piece(input)), story));
    if (input.len >= EVENT_MAX / 2 || fuzz_has_any(input, "\r"))
        return;
    ensure(slice_equal(read_events(fuzz_replace(input, "\n", "\r\n"), 1), story));
    ensure(slice_equal(read_events(fuzz_replace(input, "\n", "\r"), 1), story));
}

static void check_challenge(struct slice input)
{
    const char *text = fuzz_string(input);
    AUTO_FREE char *found = oauth_challenge_parameter(text, "scope");
    ensure(!found || (*found && strcasestr(text, "scope")));

    /* Nothing inside a quoted value is taken for a parameter. */
    const char *quoted =
        fuzz_string(fuzz_replace(fuzz_replace(slice_of(text), "\\", "\\\\"), "\"", "\\\""));
    AUTO_FREE char *header = xasprintf("Bearer realm=\"%s\", scope=\"x%s\"", quoted, quoted);
    AUTO_FREE char *scope = oauth_challenge_parameter(header, "scope");
    ensure(scope && streq(scope + 1, text));
}

static void check_form(struct slice input)
{
    const char *text = fuzz_string(input);
    AUTO_JSON cJSON *any = url_fields(text);
    AUTO_BUF struct buf form = {0};

    url_add_field(&form, "code", text);
    url_add_field(&form, "state", "last");
    AUTO_JSON cJSON *fields = url_fields(buf_string(&form));
    ensure(cJSON_GetArraySize(fields) == 2 && streq(json_get_string(fields, "state"), "last"));
    ensure(!utf8_is_text(input) || streq(json_get_string(fields, "code"), text));
}

/* The owner's patterns see our reading of an address, and git connects by libcurl's. */
static void check_repository(const struct git_url *url)
{
    AUTO_URL struct url by_curl = {0};
    struct git_url again;
    struct error err;

    ensure(git_url_parse(url->text, &again, &err) == 0);
    ensure(git_url_same(url, &again) && streq(url->text, again.text));
    if (url_parse(url->text, &by_curl, &err) < 0)
        return;
    ensure(streq(by_curl.origin, url->origin) && !by_curl.query);
    ensure(streq(by_curl.path, url->text + strlen(url->origin)));
    ensure(!by_curl.in_the_clear);
}

static void check_git_url(struct slice input)
{
    struct git_url url, submodule;
    struct error err;

    if (git_url_parse(fuzz_string(fuzz_take_field(&input)), &url, &err) < 0)
        return;
    check_repository(&url);

    const char *reference = fuzz_string(input);
    if (git_url_resolve(&url, reference, &submodule, &err) < 0)
        return;
    check_repository(&submodule);
    ensure(!skip_prefix(reference, "../") || streq(submodule.origin, url.origin));
}

/* With no settings, a browser gets in only from loopback. */
static void check_origin(struct slice input)
{
    AUTO_URL struct url url = {0};
    struct error err;

    if (access_allows_origin(input) && url_parse(fuzz_string(input), &url, &err) == 0)
        ensure(url.loopback);
}

static void check_schema(struct slice input)
{
    AUTO_FREE char *name = repair_name("server", fuzz_string(input));
    AUTO_FREE char *same_name = repair_name(NULL, name);
    AUTO_BUF struct buf once = {0}, twice = {0};
    struct error err;

    ensure(strlen(name) <= REPAIR_NAME_MAX && streq(name, same_name));
    if (json_check(input, &err) < 0 || repair_schema(&once, slice_trim(input), &err) < 0)
        return;
    ensure(json_check(buf_slice(&once), &err) == 0 && !fuzz_has_any(buf_slice(&once), "\r\n"));
    ensure(json_string_is(json_member(buf_slice(&once), "type"), "object"));
    ensure(repair_schema(&twice, buf_slice(&once), &err) == 0);
    ensure(slice_equal(buf_slice(&once), buf_slice(&twice)));
}

static void check_masking(struct slice input)
{
    AUTO_BUF struct buf printed = {0};
    struct error err;

    mask_add_secret(SECRET);
    bool is_json = json_check(input, &err) == 0;
    AUTO_JSON cJSON *masked = is_json ? mask_json(slice_trim(input)) : mask_text(input, 100);
    json_print(&printed, masked);
    ensure(json_check(buf_slice(&printed), &err) == 0 && !strstr(buf_string(&printed), SECRET));
}

static void check_attach(struct slice input)
{
    AUTO_BUF struct buf payload = {0}, again = {0};
    AUTO_STREAM struct stream *stream = fuzz_stream(input, fuzz_piece(input), &again);
    int type;

    while ((type = attach_read(stream, &payload)) > 0)
        ensure(attach_write(stream, (enum attach_frame)type, buf_slice(&payload)) == 0);
    ensure(slice_equal(buf_slice(&again), slice_head(input, again.len)));
    ensure((type == 0) == (again.len == input.len));
}

/* Whatever the gateway's process sends, what is let through is one JSON object on one line. */
static void check_wire(struct slice input)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_WIRE_MESSAGE struct wire_message message = {0};
    struct error err;

    while (wire_receive(stream, &message, &err) >= 0)
        ensure(json_check(message.body, &err) == 0 && json_kind(message.body) == JSON_OBJECT &&
               !fuzz_has_any(message.body, "\n"));
}

void fuzz(struct slice input)
{
    switch (fuzz_take_byte(&input)) {
    case 'a':
        fuzz_in_fiber(check_attach, input);
        break;
    case 'c':
        check_challenge(input);
        break;
    case 'e':
        fuzz_in_fiber(check_events, input);
        break;
    case 'f':
        check_form(input);
        break;
    case 'g':
        check_git_url(input);
        break;
    case 'm':
        check_masking(input);
        break;
    case 'o':
        check_origin(input);
        break;
    case 'w':
        fuzz_in_fiber(check_wire, input);
        break;
    default:
        check_schema(input);
    }
}

/* What a workstation's push says, what git and an LFS server answer, and the owner's tokens. */
#include "controller/features/git/lfs_api.h"
#include "controller/features/git/push_wire.h"
#include "controller/features/git/submodules.h"
#include "controller/features/git/token.h"
#include "tests/fuzz/support/fuzz.h"

#include <inttypes.h>

#define AUTO_REQUEST CLEANUP(push_request_free)
#define TOKEN "hush-hush"

static int read_request(struct slice input, size_t piece, struct push_request *request)
{
    AUTO_STREAM struct stream *git = fuzz_stream(input, piece, NULL);

    return push_wire_read_request(git, request, IGNORE_ERROR);
}

/* It goes on git's command line, so it must be read there as nothing but an id. */
static void check_id(const char *id)
{
    size_t digits = strspn(id, "0123456789abcdef");

    ensure(!id[digits] && (!digits || digits == GIT_SHA1_DIGITS || digits == GIT_SHA256_DIGITS));
}

/* Whatever the remote says, the report has one packet for each ref. */
static void check_report(struct push_request *request, struct slice porcelain)
{
    AUTO_BUF struct buf report = {0};
    size_t lines = 0;

    push_wire_read_porcelain(porcelain, request);
    FOR_EACH_STANDING(update, request)
        ensure(slice_contains(porcelain, update->ref));
    push_wire_report(&report, request);
    for (size_t i = 0; i < report.len; i++)
        lines += report.data[i] == '\n';
    ensure(lines == request->count + 1);
}

static void check_push(struct slice input)
{
    AUTO_REQUEST struct push_request whole = {0}, pieces = {0};
    struct slice sent = fuzz_take_field(&input);
    const cJSON *option;

    int r = read_request(sent, sent.len + 1, &whole);
    ensure(read_request(sent, fuzz_piece(sent), &pieces) == r && whole.count == pieces.count);
    if (r < 0)
        return;
    ensure(whole.count <= PUSH_REFS_MAX);
    FOR_EACH_UPDATE(update, &whole) {
        check_id(update->old_id);
        check_id(update->new_id);
        ensure(*update->ref && !strpbrk(update->ref, " \t\r\n") && !*update->refusal);
        ensure(streq(update->ref, pieces.updates[update - whole.updates].ref));
    }
    cJSON_ArrayForEach(option, whole.options)
        ensure(!strpbrk(option->valuestring, "\r\n"));
    check_report(&whole, input);
}

static void check_pointer(struct slice input)
{
    struct lfs_object object, again;

    if (!lfs_parse_pointer(input, &object))
        return;
    AUTO_FREE char *printed =
        xasprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %" PRId64 "\n",
                  object.oid, object.size);
    check_id(object.oid);
    ensure(lfs_parse_pointer(slice_of(printed), &again));
    ensure(streq(object.oid, again.oid) && object.size == again.size && object.size >= 0);
}

static void check_link_headers(struct slice input)
{
    struct git_remote remote = {
        .url.origin = "https://git.example", .token = TOKEN, .authorization = "Basic dG9rZW4="};
    AUTO_BUF struct buf headers = {0};
    AUTO_JSON cJSON *given = NULL;

    if (json_parse(input, &given, IGNORE_ERROR) < 0 ||
        lfs_link_headers(&remote, "https://files.example", given, &headers, IGNORE_ERROR) < 0)
        return;
    ensure(!slice_contains(buf_slice(&headers), TOKEN));
    ensure(!slice_contains(buf_slice(&headers), "dG9rZW4="));
    ensure(buf_string(&headers) && !fuzz_has_any(buf_slice(&headers), "\r"));
}

static void check_logins(struct slice list)
{
    struct git_login login;

    while (git_logins_next(&list, &login, IGNORE_ERROR) > 0) {
        ensure(login.host.len && !fuzz_has_any(login.host, "*?[,/"));
        ensure(login.token.len && !fuzz_has_any(login.token, " \r\n"));
        ensure(!fuzz_has_any(login.user, ": \r\n"));
    }
}

/* The owner's token may read what this lets through. */
static void check_submodule(struct slice entry)
{
    struct git_url parent, url, again;

    ensure(git_url_parse("https://git.example/owner/parent", &parent, IGNORE_ERROR) == 0);
    if (!submodules_parse_entry(&parent, entry, &url))
        return;
    ensure(skip_prefix(url.text, "https://git.example/") && !strstr(url.text, "/../"));
    ensure(git_url_parse(url.text, &again, IGNORE_ERROR) == 0 && git_url_same(&url, &again));
}

void fuzz(struct slice input)
{
    fuzz_in_fiber(check_push, input);
    check_pointer(input);
    check_link_headers(input);
    check_logins(input);
    check_submodule(input);
}

/* The LFS pointers in a push, and what a git host answers: batches, links, redirects, formats. */
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/features/git/git.h"
#include "controller/features/git/lfs.h"
#include "controller/features/git/lfs_api.h"
#include "controller/features/git/run.h"
#include "tests/fuzz/support/fuzz.h"

#define TOKEN "hush-hush"
#define ORIGIN "https://git.example"
#define OID "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

static struct slice unread; /* a field for each answer */
static size_t piece;
static struct buf transcript;
static struct git_remote own;

/* With a proxy, a link's host would be looked up. */
static void set_up(void)
{
    struct git_url url;

    ensure((unsetenv("https_proxy") | unsetenv("HTTPS_PROXY") | unsetenv("http_proxy") |
            unsetenv("BERTH_GIT_TOKENS") | unsetenv("BERTH_GIT_USER") |
            setenv("GITHUB_TOKEN", TOKEN, true)) == 0);
    settings.env_file = "/dev/null";
    git_settings.hosts = "git.example,other.example";
    git_settings.token_host = "git.example";
    ensure(git_url_parse(ORIGIN "/owner/name", &url, IGNORE_ERROR) == 0);
    ensure(git_remote_open(&url, &own, IGNORE_ERROR) == 0 && own.token);
}

static void check_request(const struct http_request *request)
{
    AUTO_URL struct url url = {0};

    ensure(url_parse(request->url, &url, IGNORE_ERROR) == 0 && !url.in_the_clear);
    bool is_own = streq(url.origin, ORIGIN);
    ensure(is_own || !git_remote_shows_token(&own, request->url));
    for (const char *const *header = request->headers; *header; header++) {
        ensure(is_own || !git_remote_shows_token(&own, *header));
        ensure(!strpbrk(*header, "\r\n") && strncasecmp(*header, "Host:", strlen("Host:")) != 0);
    }
}

/* These stand in for the network. An answer is a line with the status and Location, and a body. */
int http_open(const struct http_request *request, struct http_response *response, struct error *err)
{
    struct slice body = fuzz_take_field(&unread), line, word;
    int64_t status;

    check_request(request);
    buf_printf(&transcript, "%s %s\n", request->method, request->url);
    buf_append(&transcript, request->body);
    if (!slice_split(&body, '\n', &line) || !slice_split(&line, ' ', &word) ||
        slice_to_int(word, 200, 599, &status) < 0)
        return error_set(err, ECONNREFUSED, "no answer");
    *response = (struct http_response){status, .body = fuzz_stream(body, piece, NULL)};
    return buf_append(&response->headers, line);
}

int http_read_body(struct http_response *response, struct buf *out, UNUSED struct error *err)
{
    return stream_read_all(response->body, out);
}

struct slice http_header(const struct http_response *response, UNUSED const char *name)
{
    return fuzz_copy(buf_slice(&response->headers));
}

void http_response_close(struct http_response *response)
{
    stream_close(TAKE_PTR(response->body));
    buf_free(&response->headers);
}

char *http_escape(UNUSED const char *text)
{
    abort();
}

void http_client_close(void)
{
}

/* And these for git, which finds the objects and no .lfsconfig. */
int git_run_checked(struct git_run *run, struct error *err)
{
    if (!run->talk)
        return 0;
    AUTO_STREAM struct stream *git = fuzz_stream(fuzz_take_field(&unread), piece, NULL);
    return run->talk(git, run->context, err);
}

int git_run(struct git_run *run, UNUSED struct error *err)
{
    run->exit_code = 1;
    return 0;
}

void git_run_free(UNUSED struct git_run *run)
{
}

int git_check_room(UNUSED int64_t bytes, UNUSED struct error *err)
{
    abort();
}

const char *git_run_line(UNUSED struct git_run *run)
{
    abort();
}

/* They go on a command line in the workstation. */
static int supply(const char *oids, UNUSED void *context, UNUSED struct error *err)
{
    ensure(!oids[strspn(oids, "0123456789abcdef ")] && strlen(oids) % SHA256_HEX_SIZE == 0);
    return buf_puts(&transcript, oids);
}

static int push(struct git_remote *remote, struct error *err)
{
    return lfs_check(&(struct staging){0}, slice_of(OID), remote,
                     &(struct lfs_supplier){.upload = supply}, err);
}

/* An assistant reads the message. */
static int check_masked(const struct git_remote *remote, int result, const struct error *err)
{
    ensure(result >= 0 || (!git_remote_shows_token(remote, err->message) &&
                           !fuzz_has_any(slice_of(err->message), "\a\b\n\r\x1b")));
    return result;
}

static int download(struct git_remote *remote, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    int r = lfs_download(remote, &(struct lfs_object){OID, 1}, &response, err);
    ensure(r < 0 ? !response.body : response.status / 100 == 2);
    ensure(!remote->token == !streq(remote->url.origin, ORIGIN));
    return check_masked(remote, r, err);
}

static int upload(struct git_remote *remote, struct error *err)
{
    const struct lfs_object object = {OID, 1};
    AUTO_JSON cJSON *actions = NULL;

    int r = lfs_plan_upload(remote, &object, &actions, err);
    return check_masked(remote, actions ? lfs_upload(remote, &object, actions, -1, err) : r, err);
}

/* Gives the requests that were made, and the outcome. */
static struct slice converse(struct slice input, size_t size)
{
    static int (*const work[])(struct git_remote *, struct error *) = {push, download, upload,
                                                                       git_remote_uses_sha256};
    AUTO_REMOTE struct git_remote remote = {0};
    struct error err = {""};

    unread = input;
    piece = size;
    buf_clear(&transcript);
    ensure(git_remote_open(&own.url, &remote, &err) == 0);
    int r = work[fuzz_take_byte(&unread) % ARRAY_SIZE(work)](&remote, &err);
    ensure(r >= 0 || *err.message);
    buf_printf(&transcript, "%d", r);
    return fuzz_copy(buf_slice(&transcript));
}

static void check_conversation(struct slice input)
{
    ensure(slice_equal(converse(input, SIZE_MAX), converse(input, fuzz_piece(input))));
}

void fuzz(struct slice input)
{
    if (!own.token)
        set_up();
    fuzz_in_fiber(check_conversation, input);
}

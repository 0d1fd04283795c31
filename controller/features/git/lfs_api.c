#include "controller/features/git/lfs_api.h"

#include "controller/base/fetch.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/features/git/rules.h"
#include "lib/base/utf8.h"

#define POINTER_START "version https://git-lfs.github.com/spec/v1\n"
#define MEDIA_TYPE "application/vnd.git-lfs+json"
#define SPEAKS_JSON "Accept: " MEDIA_TYPE "\nContent-Type: " MEDIA_TYPE "\n"
#define SENDS_BYTES "Content-Type: application/octet-stream\n"
#define OUR_HEADERS "Host,Content-Length,Transfer-Encoding,Connection,Expect,Upgrade,Proxy-*"
#define HEADERS_MAX (32 * KIB)
#define OBJECT_SIZE_MAX ((int64_t)1 << 50)
#define REDIRECTS_MAX 3
#define SILENCE_SECONDS 300L

bool lfs_parse_object(struct slice oid, struct slice size, struct lfs_object *object)
{
    return oid.len == SHA256_HEX_SIZE - 1 && slice_span(oid, "0123456789abcdef") == oid.len &&
           slice_to_int(size, 0, OBJECT_SIZE_MAX, &object->size) == 0 &&
           slice_copy(oid, object->oid, sizeof(object->oid));
}

bool lfs_parse_pointer(struct slice file, struct lfs_object *object)
{
    struct slice line, oid = SLICE_NONE, size = SLICE_NONE;

    if (file.len >= LFS_POINTER_MAX || !slice_eat(&file, POINTER_START))
        return false;
    while (slice_split(&file, '\n', &line)) {
        if (slice_eat(&line, "oid sha256:"))
            oid = line;
        else if (slice_eat(&line, "size "))
            size = line;
    }
    return lfs_parse_object(oid, size, object);
}

/* For every failure that may quote the server. */
static int masked(const struct git_remote *remote, int result, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (result >= 0)
        return result;
    buf_puts(&text, err->message);
    git_remote_mask(remote, &text);
    utf8_mask_controls(text.data, text.len, "");
    return error_set(err, result, "%s", buf_string(&text));
}

/* Worded as git does, whose complaints the advice goes by. */
static int refused(const struct git_remote *remote, int64_t status, const cJSON *reply,
                   struct error *err)
{
    AUTO_FREE char *complaint = xasprintf("error: %d", (int)status);
    const char *words = json_get_string(reply, "message");
    const char *advice = git_remote_advice(remote, complaint);

    return error_set(err, status / 100 == 3 ? EXDEV : EIO,
                     "the LFS server returned %s%s%.1000s%s%s", complaint, words ? ": " : "",
                     words ?: "", advice ? ". " : "", advice ?: "");
}

int lfs_link_headers(const struct git_remote *remote, const char *origin, const cJSON *given,
                     struct buf *headers, struct error *err)
{
    bool is_own = streq(origin, remote->url.origin), has_login = false;
    const cJSON *header;

    cJSON_ArrayForEach(header, given) {
        const char *name = header->string ?: "", *value = json_as_string(header);

        if (!value || !fetch_is_header_name(name))
            return error_set(err, EPROTO, "the LFS server gave a link with a malformed header");
        if (settings_list_has(OUR_HEADERS, name) ||
            (!is_own &&
             (git_remote_shows_token(remote, name) || git_remote_shows_token(remote, value))))
            continue;
        has_login |= strcasecmp(name, "Authorization") == 0;
        if (fetch_add_header(headers, name, slice_of(value), err) < 0)
            return -EPROTO;
    }
    if (!is_own || has_login || !remote->authorization)
        return 0;
    return fetch_add_header(headers, "Authorization", slice_of(remote->authorization), err);
}

static cJSON *describe(const struct lfs_object *object)
{
    return JSON_OF({"oid", json_string(object->oid)}, {"size", json_int(object->size)});
}

static int ask_batch(const struct git_remote *remote, const char *operation,
                     const struct lfs_object *objects, size_t count, cJSON **reply,
                     struct error *err)
{
    AUTO_FREE char *address =
        xasprintf("%s/%s.git/info/lfs/objects/batch", remote->url.origin, remote->url.repository);
    cJSON *list = cJSON_CreateArray();
    AUTO_JSON cJSON *answer = NULL,
                    *question = JSON_OF({"operation", json_string(operation)}, {"objects", list});
    AUTO_BUF struct buf headers = {0}, body = {0};

    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(list, describe(&objects[i]));
    json_print(&body, question);
    buf_puts(&headers, SPEAKS_JSON);
    int r =
        lfs_link_headers(remote, remote->url.origin, NULL, &headers, err)
            ?: fetch_json(&(struct fetch){"POST", address, buf_string(&headers), buf_slice(&body),
                                          .any_address = true, .unfollowed = true},
                          &answer, err);
    if (r < 0)
        return r;
    if (r != 200)
        return refused(remote, r, answer, err);
    if (!cJSON_IsArray(json_get(answer, "objects")))
        return error_set(err, EPROTO, "%s does not answer as an LFS server", remote->url.host);
    *reply = TAKE_PTR(answer);
    return 0;
}

static const cJSON *entry_of(const cJSON *reply, const struct lfs_object *object)
{
    const cJSON *entry;

    cJSON_ArrayForEach(entry, json_get(reply, "objects"))
        if (streq(json_get_string(entry, "oid"), object->oid))
            return entry;
    return NULL;
}

int lfs_ask_present(const struct git_remote *remote, const struct lfs_object *objects, size_t count,
                    bool *present, struct error *err)
{
    AUTO_JSON cJSON *reply = NULL;

    int r = ask_batch(remote, "download", objects, count, &reply, err);
    for (size_t i = 0; i < count; i++)
        present[i] = json_get(json_get(entry_of(reply, &objects[i]), "actions"), "download");
    return masked(remote, r, err);
}

/* *actions is NULL if the server asks for no such operation. */
static int ask_actions(const struct git_remote *remote, const char *operation,
                       const struct lfs_object *object, cJSON **actions, struct error *err)
{
    AUTO_JSON cJSON *reply = NULL;

    int r = ask_batch(remote, operation, object, 1, &reply, err);
    if (r < 0)
        return r;
    const cJSON *entry = entry_of(reply, object), *failure = json_get(entry, "error");
    if (!entry)
        return error_set(err, EPROTO, "the LFS server's answer is not about this object");
    if (cJSON_IsObject(failure))
        return refused(remote, json_get_int(failure, "code", 0), failure, err);
    const cJSON *given = json_get(entry, "actions");
    *actions = json_get(given, operation) ? cJSON_Duplicate(given, true) : NULL;
    return 0;
}

/* A request to one of the server's links. */
struct visit {
    const char *method;
    const cJSON *link;
    const char *usual_headers; /* unless the link has a Content-Type; may be NULL */
    struct slice body;
    int file; /* or else this, for a PUT */
    int64_t size, sent;
};

static size_t read_file(char *data, size_t one, size_t len, void *argument)
{
    struct visit *visit = argument;
    ssize_t n = pread(visit->file, data, one * len, visit->sent);

    if (n < 0)
        return CURL_READFUNC_ABORT;
    visit->sent += n;
    return (size_t)n;
}

/* For when a kept connection turns out to be dead. */
static int seek_file(void *argument, curl_off_t offset, UNUSED int always_from_start)
{
    ((struct visit *)argument)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static void configure(CURL *curl, void *argument)
{
    struct visit *visit = argument;

    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
    if (!streq(visit->method, "PUT"))
        return;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)visit->size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_file);
    curl_easy_setopt(curl, CURLOPT_READDATA, visit);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_file);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, visit);
}

static bool may_be_local(const struct git_remote *remote, const struct url *url)
{
    struct git_url named = {.is_plain = !url->secure};

    if (streq(url->origin, remote->url.origin))
        return true;
    return (!url->loopback || remote->url.is_loopback) &&
           slice_copy(slice_of(strstr(url->origin, "//") + 2), named.host, sizeof(named.host)) &&
           rules_name_host(&named);
}

static bool has_content_type(const cJSON *given)
{
    const cJSON *header;

    cJSON_ArrayForEach(header, given)
        if (strcasecmp(header->string ?: "", "Content-Type") == 0)
            return true;
    return false;
}

static int open_address(const struct git_remote *remote, struct visit *visit, const char *address,
                        const struct url *url, const cJSON *given, struct http_response *response,
                        struct error *err)
{
    AUTO_BUF struct buf headers = BUF_LIMITED(HEADERS_MAX);

    if (url->in_the_clear)
        return error_set(err, EPERM, "the LFS server's link to %s is not HTTPS", url->origin);
    if (!streq(url->origin, remote->url.origin) && git_remote_shows_token(remote, address))
        return error_set(err, EPERM, "the LFS server's link would take the token to %s",
                         url->origin);
    if (visit->usual_headers && !has_content_type(given))
        buf_puts(&headers, visit->usual_headers);
    int r = lfs_link_headers(remote, url->origin, given, &headers, err)
                ?: fetch_open(&(struct fetch){visit->method, address, buf_string(&headers),
                                              visit->body, .any_address = may_be_local(remote, url),
                                              .unfollowed = true, configure, visit},
                              response, err);
    if (r == -EPERM)
        return error_set(err, EPERM,
                         "the LFS server's link leads to %s, which is not a public address; if "
                         "that is meant, the owner can add it to ALLOWED_GIT_HOSTS",
                         url->origin);
    return r;
}

/* Only a download follows a redirect, and the link's headers stay with the link's own host. */
static int open_link(const struct git_remote *remote, struct visit *visit,
                     struct http_response *response, struct error *err)
{
    AUTO_FREE char *address = xstrdup(json_get_string(visit->link, "href") ?: ""), *origin = NULL;

    for (int hops = 0;; hops++) {
        AUTO_RESPONSE struct http_response answer = {0};
        AUTO_URL struct url url = {0};

        if (url_parse(address, &url, err) < 0)
            return error_set(err, EPROTO, "the LFS server gave a link that is no HTTP address");
        origin = origin ?: xstrdup(url.origin);
        const cJSON *given = streq(origin, url.origin) ? json_get(visit->link, "header") : NULL;
        int r = open_address(remote, visit, address, &url, given, &answer, err);
        if (r < 0)
            return r;
        if (answer.status / 100 == 2) {
            *response = TAKE_VALUE(answer, (struct http_response){0});
            return 0;
        }
        if (answer.status / 100 != 3 || !streq(visit->method, "GET") || hops == REDIRECTS_MAX)
            return error_set(err, EIO, "%s answered %ld", url.origin, answer.status);
        AUTO_FREE char *previous = address;
        address = url_resolve(previous, http_header(&answer, "Location")) ?: xstrdup("");
    }
}

int lfs_download(struct git_remote *remote, const struct lfs_object *object,
                 struct http_response *response, struct error *err)
{
    AUTO_JSON cJSON *actions = NULL;

    int r = ask_actions(remote, "download", object, &actions, err);
    for (int i = 0; i < REDIRECTS_MAX && r == -EXDEV; i++)
        r = git_remote_follow(remote, err)
                ?: ask_actions(remote, "download", object, &actions, err);
    if (r == 0 && !actions)
        r = error_set(err, ENOENT, "the LFS server does not have this object");

    /* It has no body, so nothing looks at this once the headers have come. */
    struct visit visit = {"GET", .link = json_get(actions, "download")};
    return masked(remote, r ?: open_link(remote, &visit, response, err), err);
}

int lfs_plan_upload(const struct git_remote *remote, const struct lfs_object *object,
                    cJSON **actions, struct error *err)
{
    return masked(remote, ask_actions(remote, "upload", object, actions, err), err);
}

static int send_to_link(const struct git_remote *remote, struct visit *visit, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    return open_link(remote, visit, &response, err);
}

int lfs_upload(const struct git_remote *remote, const struct lfs_object *object,
               const cJSON *actions, int file, struct error *err)
{
    AUTO_JSON cJSON *description = describe(object);
    AUTO_BUF struct buf body = {0};

    json_print(&body, description);
    struct visit upload = {"PUT", json_get(actions, "upload"), SENDS_BYTES, .file = file,
                           .size = object->size};
    struct visit verify = {"POST", json_get(actions, "verify"), SPEAKS_JSON,
                           .body = buf_slice(&body)};

    int r = send_to_link(remote, &upload, err);
    if (r == 0 && cJSON_IsObject(verify.link))
        r = send_to_link(remote, &verify, err);
    return masked(remote, r, err);
}

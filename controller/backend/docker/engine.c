#include "controller/backend/docker/engine.h"

#include "controller/backend/docker/engine_dial.h"
#include "controller/base/settings.h"
#include "lib/io/net.h"

/* Minor versions of API 1: Docker 20.10 speaks the first, and Docker 29 nothing before the second.
 */
#define API_OLDEST 41
#define API_PREFERRED 44

#define CALL_TIMEOUT_MS (120 * 1000) /* longer than a stop may take */
#define GREETING_TIMEOUT_MS (20 * 1000)
#define REPLY_MAX (32 * MIB)
#define HEADER_LINE_MAX (8 * KIB)
#define HEADER_LINES_MAX 100

static struct {
    struct fiber_lock greeting;
    bool known;
    struct engine_address address;
    int64_t version;
    struct engine_info info;
} engine;

static void aim_at_engine(CURL *curl, UNUSED void *context)
{
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, engine.address.socket);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

static int lose_engine(struct error *err)
{
    engine.known = false;
    return engine_unreachable(&engine.address, err);
}

static int refusal(long status, struct slice body, struct error *err)
{
    AUTO_BUF struct buf message = {0};

    if (json_unquote(&message, json_member(body, "message")) < 0)
        buf_append(&message, slice_trim(body));
    return error_set(err,
                     status == 404   ? ENOENT
                     : status == 409 ? EEXIST
                                     : EREMOTE,
                     "the Docker engine says: %s", buf_string(&message) ?: "no");
}

static int send_bytes(const char *method, const char *url, const char *type, struct slice body,
                      struct http_response *response, struct error *err)
{
    AUTO_BUF struct buf complaint = BUF_LIMITED(REPLY_MAX);
    struct http_request request = {method, url,           (const char *[]){type, NULL},
                                   body,   aim_at_engine, NULL};

    int r = http_open(&request, response, err);
    if (r == -ECONNREFUSED || r == -ECONNRESET)
        return lose_engine(err);
    if (r < 0)
        return error_wrap(err, r, "the Docker engine at %s", engine.address.host);
    if (response->status < 400)
        return 0;
    r = http_read_body(response, &complaint, err);
    http_response_close(response);
    return r < 0 ? r : refusal(response->status, buf_slice(&complaint), err);
}

static int send_request(const char *method, const char *url, const cJSON *body,
                        struct http_response *response, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (body)
        json_print(&text, body);
    return send_bytes(method, url, "Content-Type: application/json", buf_slice(&text), response,
                      err);
}

static int read_reply(struct http_response *response, cJSON **reply, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(REPLY_MAX);

    int r = http_read_body(response, &text, err);
    if (r == 0 && reply)
        r = json_parse(buf_slice(&text), reply, err);
    return r < 0 ? error_wrap(err, r, "the Docker engine at %s", engine.address.host) : 0;
}

static char *versioned_url(const char *path)
{
    return xasprintf("http://docker/v1.%lld%s", (long long)engine.version, path);
}

static int get(const char *url, cJSON **reply, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    return send_request("GET", url, NULL, &response, err) ?: read_reply(&response, reply, err);
}

static int64_t minor_version(const cJSON *versions, const char *key)
{
    struct slice text = slice_of(json_get_string(versions, key));
    int64_t minor = 0;

    if (slice_eat(&text, "1."))
        slice_to_int(text, 0, INT32_MAX, &minor);
    return minor;
}

/* Podman answers as Docker does, but its networks, mounts and errors are not Docker's. */
static int check_not_podman(const cJSON *versions, struct error *err)
{
    const cJSON *component;

    cJSON_ArrayForEach(component, json_get(versions, "Components"))
        if (skip_prefix(json_get_string(component, "Name") ?: "", "Podman"))
            return error_set(err, ENOTSUP,
                             "the engine at %s is Podman, which Berth does not support; the owner "
                             "must point DOCKER_HOST at Docker Engine 20.10 or later",
                             engine.address.host);
    return 0;
}

static int greet(struct error *err)
{
    AUTO_JSON cJSON *versions = NULL, *info = NULL;
    SCOPED_TIMEOUT(GREETING_TIMEOUT_MS);

    int r = engine_locate(&engine.address, err) ?: get("http://docker/version", &versions, err);
    if (r < 0 || (r = check_not_podman(versions, err)) < 0)
        return r;
    engine.version = MIN(MAX(API_PREFERRED, minor_version(versions, "MinAPIVersion")),
                         minor_version(versions, "ApiVersion"));
    if (engine.version < API_OLDEST)
        return error_set(err, ENOTSUP,
                         "the Docker engine at %s is too old; Berth needs 20.10 or later",
                         engine.address.host);

    AUTO_FREE char *url = versioned_url("/info");
    if ((r = get(url, &info, err)) < 0)
        return r;
    const char *system = json_get_string(info, "OperatingSystem") ?: "";
    slice_copy(slice_of(json_get_string(info, "ID")), engine.info.id, sizeof(engine.info.id));
    engine.info.cpus = MAX(json_get_int(info, "NCPU", 1), 1);
    engine.info.cgroup_v2 = streq(json_get_string(info, "CgroupVersion"), "2");
    engine.info.is_rootless = json_array_has(json_get(info, "SecurityOptions"), "name=rootless");
    engine.info.shares_files = !engine.address.is_remote &&
                               !settings_list_has("*Docker Desktop*,*OrbStack*,*Rancher*", system);
    engine.info.is_beside =
        engine.info.shares_files && !settings.host_data_dir && !settings.compose_project;
    engine.known = true;
    return 0;
}

static int ensure_known(struct error *err)
{
    if (engine.known)
        return 0;

    int r = fiber_lock(&engine.greeting);
    if (r < 0)
        return error_sys(err, r, "the Docker engine has not answered");
    r = engine.known ? 0 : greet(err);
    fiber_unlock(&engine.greeting);
    return r;
}

int engine_info(struct engine_info *info, struct error *err)
{
    int r = ensure_known(err);

    if (r == 0)
        *info = engine.info;
    return r;
}

int engine_open(const char *method, const char *path, const cJSON *body,
                struct http_response *response, struct error *err)
{
    int r = ensure_known(err);
    if (r < 0)
        return r;

    AUTO_FREE char *url = versioned_url(path);
    return send_request(method, url, body, response, err);
}

int engine_call(const char *method, const char *path, const cJSON *body, cJSON **reply,
                struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);

    return engine_open(method, path, body, &response, err) ?: read_reply(&response, reply, err);
}

int engine_upload(const char *path, struct slice tar, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);

    int r = ensure_known(err);
    if (r < 0)
        return r;

    AUTO_FREE char *url = versioned_url(path);
    return send_bytes("POST", url, "Content-Type: application/x-tar", tar, &response, err)
               ?: read_reply(&response, NULL, err);
}

int engine_read_upgrade(struct stream *connection, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(HEADER_LINE_MAX);
    int64_t status = 0;
    struct slice rest;

    for (int i = 0; i < HEADER_LINES_MAX; i++) {
        int r = stream_read_line(connection, &line);
        if (r <= 0)
            return error_sys(err, r ?: ECONNRESET, "the Docker engine did not answer");
        if (i == 0)
            slice_to_int(slice_head(slice_skip(buf_slice(&line), strlen("HTTP/1.1 ")), 3), 0, 999,
                         &status);
        if (slice_trim(buf_slice(&line)).len)
            continue;
        if (status == 101 || status == 200)
            return 0;
        return refusal(status, stream_peek(connection, &rest) < 0 ? SLICE_NONE : rest, err);
    }
    return error_set(err, EPROTO, "the Docker engine sent more than %d headers", HEADER_LINES_MAX);
}

/* libcurl cannot write once the response has begun, nor wait for a fiber that makes the body. */
static int post_by_hand(const char *path, const char *headers, struct slice body,
                        struct stream **stream, struct error *err)
{
    AUTO_BUF struct buf request = {0};

    int r = ensure_known(err);
    if (r < 0)
        return r;
    int fd = net_connect_unix(engine.address.socket, err);
    if (fd < 0)
        return fiber_status() < 0 ? fd : lose_engine(err);

    AUTO_STREAM struct stream *connection = stream_from_socket(fd);
    buf_printf(&request, "POST /v1.%lld%s HTTP/1.1\r\nHost: docker\r\n%s\r\n\r\n",
               (long long)engine.version, path, headers);
    buf_append(&request, body);
    if ((r = stream_write(connection, buf_slice(&request))) < 0)
        return error_sys(err, r, "cannot write to the Docker engine");
    *stream = TAKE_PTR(connection);
    return 0;
}

int engine_hijack(const char *path, const cJSON *body, struct stream **stream, struct error *err)
{
    AUTO_STREAM struct stream *connection = NULL;
    AUTO_BUF struct buf text = {0};
    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);

    if (body)
        json_print(&text, body);
    AUTO_FREE char *headers = xasprintf("Connection: Upgrade\r\nUpgrade: tcp\r\n"
                                        "Content-Type: application/json\r\nContent-Length: %zu",
                                        text.len);
    int r = post_by_hand(path, headers, buf_slice(&text), &connection, err)
                ?: engine_read_upgrade(connection, err);
    if (r == 0)
        *stream = TAKE_PTR(connection);
    return r;
}

int engine_begin_upload(const char *path, struct stream **upload, struct error *err)
{
    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);

    return post_by_hand(
        path, "Connection: close\r\nContent-Type: application/x-tar\r\nTransfer-Encoding: chunked",
        SLICE_NONE, upload, err);
}

int engine_upload_part(struct stream *upload, struct slice part)
{
    AUTO_FREE char *length = xasprintf("%zx\r\n", part.len);

    return stream_write(upload, slice_of(length))
               ?: stream_write(upload, part) ?: stream_write(upload, slice_of("\r\n"));
}

/* The engine stops reading at the archive's end mark, and may have answered already. */
int engine_end_upload(struct stream *upload, struct error *err)
{
    engine_upload_part(upload, SLICE_NONE);

    int r = engine_read_upgrade(upload, err);
    if (r == 0)
        stream_discard(upload);
    return r;
}

char *engine_filter_by_label(const char *path, const char *label)
{
    AUTO_JSON cJSON *filters = cJSON_CreateObject();
    AUTO_BUF struct buf text = {0};

    json_append_string(cJSON_AddArrayToObject(filters, "label"), label);
    json_print(&text, filters);
    AUTO_FREE char *escaped = http_escape(buf_string(&text));
    return xasprintf("%s?all=true&filters=%s", path, escaped);
}

void engine_close(void)
{
    engine_forget(&engine.address);
    engine.known = false;
}

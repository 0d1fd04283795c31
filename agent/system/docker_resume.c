#include "agent/system/docker_resume.h"

#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/io/net.h"
#include "lib/json/json.h"
#include "lib/protocol/control.h"

#define LIST_NAME "berth-resume.json"
#define LIST_VERSION 1
#define RECORD_MAX (16 * MIB)
#define REPLY_MAX (64 * KIB)
#define CONTAINER_ID_LEN 64
#define START_TIMEOUT_MS 60000

#define HTTP_FAILURE_MIN 400
#define HTTP_NOT_FOUND 404

/* {"version": 1, "containers": {ID: when it was started}} */
static cJSON *read_list(const char *path)
{
    AUTO_JSON cJSON *list = NULL;

    json_load(path, RECORD_MAX, &list, IGNORE_ERROR);
    if (json_get_int(list, "version", 0) == LIST_VERSION &&
        cJSON_IsObject(json_get(list, "containers")))
        return TAKE_PTR(list);

    cJSON *empty = cJSON_CreateObject();
    json_set_int(empty, "version", LIST_VERSION);
    cJSON_AddObjectToObject(empty, "containers");
    return empty;
}

static bool is_container_id(const char *id)
{
    return id && strlen(id) == CONTAINER_ID_LEN &&
           strspn(id, "0123456789abcdef") == CONTAINER_ID_LEN;
}

static void note_if_running(cJSON *containers, const char *record_path)
{
    AUTO_JSON cJSON *record = NULL;

    json_load(record_path, RECORD_MAX, &record, IGNORE_ERROR);
    const cJSON *state = json_get(record, "State");
    const char *id = json_get_string(record, "ID");

    if (is_container_id(id) && json_get_bool(state, "Running", false))
        json_set_string(containers, id, json_get_string(state, "StartedAt"));
}

int docker_resume_note(const char *data_root, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" LIST_NAME, data_root);
    AUTO_JSON cJSON *list = read_list(path);
    cJSON *containers = json_get(list, "containers");
    AUTO_BUF struct buf text = {0};
    CLEANUP(globfree) glob_t records = {0};

    if (fs_glob(data_root, "containers/*/config.v2.json", GLOB_NOSORT, &records) == 0)
        for (size_t i = 0; i < records.gl_pathc; i++)
            note_if_running(containers, records.gl_pathv[i]);
    if (!containers->child)
        return 0;
    json_print(&text, list);
    return fs_replace(path, buf_slice(&text), 0600, err);
}

/* Makes a request with no body. Returns the status, with the reply's body in `err`. */
static int ask_docker(const char *method_and_path, struct error *err)
{
    AUTO_FREE char *request =
        xasprintf("%s HTTP/1.0\r\nContent-Length: 0\r\n\r\n", method_and_path);
    AUTO_BUF struct buf reply = BUF_LIMITED(REPLY_MAX);
    struct slice word;
    int64_t status;

    int r = net_connect_unix(CONTROL_DOCKER_SOCKET, err);
    if (r < 0)
        return r;
    AUTO_STREAM struct stream *docker = stream_from_socket(r);
    if ((r = stream_write(docker, slice_of(request))) < 0 ||
        (r = stream_read_all(docker, &reply)) < 0)
        return error_sys(err, r, "dockerd did not answer");

    struct slice rest = buf_slice(&reply);
    if (!slice_split(&rest, ' ', &word) || slice_to_int(slice_head(rest, 3), 100, 599, &status) < 0)
        return error_set(err, EPROTO, "dockerd's answer is not HTTP");
    while (slice_split(&rest, '\n', &word) && slice_trim(word).len)
        continue;
    error_format(err, 0, "%.*s", SLICE_ARG(slice_trim(rest)));
    return (int)status;
}

int docker_resume_await(struct error *err)
{
    int status = ask_docker("GET /_ping", err);

    return MIN(status, 0);
}

/* RFC 3339 times in UTC sort as text. */
static cJSON *earliest(const cJSON *containers)
{
    cJSON *container, *first = NULL;

    cJSON_ArrayForEach(container, containers)
        if (is_container_id(container->string) && json_as_string(container) &&
            (!first || strcmp(json_as_string(container), json_as_string(first)) < 0))
            first = container;
    return first;
}

static void start_container(const char *id, struct buf *failures)
{
    AUTO_FREE char *request = xasprintf("POST /containers/%s/start", id);
    AUTO_JSON cJSON *reply = NULL;
    SCOPED_TIMEOUT(START_TIMEOUT_MS);
    struct error err;

    /* One that was run with --rm is gone. */
    int status = ask_docker(request, &err);
    if (status >= 0 && (status < HTTP_FAILURE_MIN || status == HTTP_NOT_FOUND))
        return;
    json_parse(slice_of(err.message), &reply, IGNORE_ERROR);
    const char *reason = json_get_string(reply, "message") ?: err.message;
    log_line("cannot bring back the container %.12s: %s", id, reason);
    buf_printf(failures, "%sthe container %.12s could not be started again: %s",
               failures->len ? "; " : "", id, reason);
}

int docker_resume_start(const char *data_root, struct buf *failures, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" LIST_NAME, data_root);
    AUTO_JSON cJSON *list = read_list(path);
    cJSON *containers = json_get(list, "containers");

    for (cJSON *next; fiber_status() == 0 && (next = earliest(containers));) {
        start_container(next->string, failures);
        cJSON_Delete(cJSON_DetachItemViaPointer(containers, next));
    }
    if (fiber_status() < 0)
        return error_sys(err, fiber_status(), "not every container was brought back");
    return unlink(path) < 0 && errno != ENOENT ? error_errno(err, "cannot remove %s", path) : 0;
}

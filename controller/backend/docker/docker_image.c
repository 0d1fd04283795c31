#include "controller/backend/docker/docker_image.h"

#include "controller/backend/docker/docker_copies.h"
#include "controller/backend/docker/docker_disk.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"
#include "lib/base/units.h"

#define LABEL_STARTER "berth.starter"
#define PULL_LINE_MAX (64 * KIB)
#define PULL_SILENCE_MS (10 * 60 * 1000)
#define PULL_REPORT_INTERVAL_MS 1000

const char *docker_image_digits(const char *id)
{
    return skip_prefix(id, "sha256:") ?: id;
}

/* What follows the repository in a pin, or NULL for any other tag. */
static const char *as_pin(const cJSON *tag)
{
    return skip_prefix(json_as_string(tag) ?: "", PIN_REPOSITORY ":");
}

struct docker_image docker_image_read(const cJSON *details)
{
    const cJSON *config = json_get(details, "Config"), *tag;
    const cJSON *program = cJSON_GetArrayItem(json_get(config, "Entrypoint"), 0);
    struct docker_image image = {
        .has_bundle = streq(json_as_string(program), BUNDLE_INIT),
        .is_starter = json_get(json_get(config, "Labels"), LABEL_STARTER),
        .is_private = json_get(json_get(config, "Labels"), LABEL_WORKSPACE),
        .bytes = json_get_int(details, "Size", 0),
    };

    slice_copy(slice_of(json_get_string(details, "Id")), image.id, sizeof(image.id));
    cJSON_ArrayForEach(tag, json_get(details, "RepoTags")) {
        if (!as_pin(tag))
            image.is_private = false;
        else if (skip_prefix(as_pin(tag), database_instance()))
            image.pinned_here = true;
        else
            image.pinned_elsewhere = true;
    }
    return image;
}

int docker_image_inspect(const char *name, struct docker_image *image, struct error *err)
{
    AUTO_FREE char *escaped = http_escape(name), *path = xasprintf("/images/%s/json", escaped);
    AUTO_JSON cJSON *details = NULL;

    int r = engine_call("GET", path, NULL, &details, err);
    if (r == 0)
        *image = docker_image_read(details);
    return r;
}

static void report_pull(const char *name, const cJSON *event, const struct rpc_progress *progress)
{
    const cJSON *detail = json_get(event, "progressDetail");
    int64_t total = json_get_int(detail, "total", 0);
    char done_text[UNITS_TEXT_SIZE], total_text[UNITS_TEXT_SIZE];
    AUTO_BUF struct buf message = {0};

    buf_printf(&message, "Pulling %s: %s", name, json_get_string(event, "status") ?: "");
    if (total > 0)
        buf_printf(&message, " %s of %s",
                   units_format_size(json_get_int(detail, "current", 0), done_text),
                   units_format_size(total, total_text));
    progress->report(buf_string(&message), progress->context);
}

int docker_image_follow_pull(const char *name, struct stream *events,
                             const struct rpc_progress *progress, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(PULL_LINE_MAX);

    for (int64_t next_report = 0;;) {
        AUTO_JSON cJSON *event = NULL;
        SCOPED_TIMEOUT(PULL_SILENCE_MS);

        int r = stream_read_line(events, &line);
        if (r <= 0)
            return r < 0 ? error_sys(err, r, "the pull was cut short") : 0;
        if (json_parse(buf_slice(&line), &event, err) < 0)
            continue;

        const char *failure = json_get_string(json_get(event, "errorDetail"), "message")
                                  ?: json_get_string(event, "error");
        if (failure)
            return error_set(err, EREMOTE, "%s", failure);
        if (progress && now_ms() >= next_report) {
            report_pull(name, event, progress);
            next_report = now_ms() + PULL_REPORT_INTERVAL_MS;
        }
    }
}

struct pull {
    const char *name;
    const struct rpc_progress *progress;
};

/* The engine ends a pull, and deletes what it has of it, when the connection closes. */
static int run_pull(void *argument, struct error *err)
{
    const struct pull *pull = argument;

    /* With no tag, the engine would pull every one. */
    bool tagged = backend_image_has_tag(pull->name);
    AUTO_FREE char *escaped = http_escape(pull->name);
    AUTO_FREE char *path =
        xasprintf("/images/create?fromImage=%s%s", escaped, tagged ? "" : "&tag=latest");
    AUTO_RESPONSE struct http_response response = {0};

    return engine_open("POST", path, NULL, &response, err)
               ?: docker_image_follow_pull(pull->name, response.body, pull->progress, err);
}

static int pull(const char *name, enum image_asker asker, const struct rpc_progress *progress,
                struct error *err)
{
    struct pull pull = {name, progress};

    int r = asker == IMAGE_FOR_OWNER ? run_pull(&pull, err)
                                     : docker_disk_guard(0, run_pull, &pull, err);
    if (r == -ENOSPC || r == -ENOPKG)
        return error_wrap(err, r, "cannot pull the image %s", name);
    if (r < 0 && r != -EHOSTDOWN)
        return error_set(err, r == -ENOENT ? -EREMOTE : r,
                         "cannot pull the image %s (%s); check its name, pick one from image_list, "
                         "or ask the owner to `docker pull` it",
                         name, err->message);
    return r;
}

static int not_built(const char *name, struct error *err)
{
    return error_set(
        err, ENOPKG,
        "the image %s has not been built; the owner must run `berth setup`, or set BERTH_IMAGE",
        name);
}

int docker_image_get(const char *name, enum image_asker asker, const struct rpc_progress *progress,
                     struct docker_image *image, struct error *err)
{
    int r = docker_image_inspect(name, image, err);
    if (r == 0 && image->is_private)
        return error_set(err, EPERM,
                         "the image %s holds a workspace's own system; pick one from image_list",
                         name);
    if (r != -ENOENT)
        return r;

    if ((r = docker_copies_load_named(name, err)) != -ENOENT)
        return r ?: docker_image_inspect(name, image, err);
    if (backend_image_is_local(name))
        return not_built(name, err);
    return pull(name, asker, progress, err) ?: docker_image_inspect(name, image, err);
}

static int inspect_own(const char *name, struct docker_image *image, struct error *err)
{
    int r = docker_image_inspect(name, image, err);

    image->name = name;
    return r == 0 && !image->has_bundle ? -ENOENT : r;
}

int docker_image_find_own(struct docker_image *image, struct error *err)
{
    int r = inspect_own(settings.image, image, err);

    return r == -ENOENT ? inspect_own(DEFAULT_IMAGE, image, err) : r;
}

int docker_image_own(struct docker_image *image, struct error *err)
{
    int r = docker_image_find_own(image, err);

    if (r == -ENOENT && (r = docker_copies_load_own(err)) == 0)
        r = docker_image_find_own(image, err);
    return r == -ENOENT ? not_built(DEFAULT_IMAGE, err) : r;
}

int docker_image_tag(const char *id, const char *name, struct error *err)
{
    AUTO_FREE char *escaped = http_escape(name);
    AUTO_FREE char *path = xasprintf("/images/%s/tag?repo=%s", id, escaped);

    return engine_call("POST", path, NULL, NULL, err);
}

int docker_image_list(cJSON *images, struct error *err)
{
    AUTO_JSON cJSON *found = NULL;
    const cJSON *image, *tag;

    int r = engine_call("GET", "/images/json", NULL, &found, err);
    cJSON_ArrayForEach(image, found) {
        cJSON_ArrayForEach(tag, json_get(image, "RepoTags")) {
            if (as_pin(tag))
                continue;
            cJSON *entry = json_append_object(images);
            json_set_string(entry, "name", json_as_string(tag));
            json_set_int(entry, "bytes", json_get_int(image, "Size", 0));
        }
    }
    return r;
}

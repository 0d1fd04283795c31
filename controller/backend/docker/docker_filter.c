#include "controller/backend/docker/docker_filter.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "lib/protocol/name_filter.h"

#define FILTER_MEMORY (256 * (int64_t)MIB)
#define FILTER_PIDS 1024

/* When the workstation that it was made for had started. */
#define LABEL_BESIDE "berth.beside"

static char *name_of(const struct record *record)
{
    AUTO_FREE char *workstation = docker_container_name(record->id, record->generation);

    return xasprintf("%s-filter", workstation);
}

int docker_filter_remove(const struct record *record, struct error *err)
{
    AUTO_FREE char *name = name_of(record);

    return docker_container_remove_named(name, err);
}

static cJSON *describe_host(const cJSON *details)
{
    AUTO_FREE char *beside = xasprintf("container:%s", json_get_string(details, "Id"));

    return JSON_OF({"NetworkMode", json_string(beside)}, {"PidMode", json_string(beside)},
                   {"AutoRemove", json_bool(true)}, {"ReadonlyRootfs", json_bool(true)},
                   {"Init", json_bool(false)}, {"Memory", json_int(FILTER_MEMORY)},
                   {"PidsLimit", json_int(FILTER_PIDS)},
                   {"CapDrop", json_strings((const char *[]){"ALL", NULL})},
                   {"SecurityOpt", json_strings((const char *[]){"no-new-privileges", NULL})},
                   {"LogConfig", JSON_OF({"Type", json_string("none")})});
}

static int create(const struct record *record, const cJSON *details, const char *started,
                  struct error *err)
{
    AUTO_FREE char *name = name_of(record), *path = xasprintf("/containers/create?name=%s", name);
    struct docker_image own;

    int r = docker_image_own(&own, err);
    if (r < 0)
        return r;
    AUTO_JSON cJSON *config = JSON_OF(
        {"Image", json_string(own.id)}, {"User", json_format("%d:%d", FILTER_USER, FILTER_USER)},
        {"WorkingDir", json_string("/")},
        {"Entrypoint", json_strings((const char *[]){BUNDLE_FILTER, FILTER_BESIDE, NULL})},
        {"Healthcheck", json_raw(slice_of("{\"Test\":[\"NONE\"]}"))},
        {"Labels", JSON_OF({LABEL_BESIDE, json_string(started)})},
        {"HostConfig", describe_host(details)});
    backend_label(json_get(config, "Labels"), record->id, record->generation);
    return engine_call("POST", path, config, NULL, err);
}

int docker_filter_start(const struct record *record, const cJSON *details, struct error *err)
{
    const char *started = json_get_string(json_get(details, "State"), "StartedAt") ?: "";
    AUTO_FREE char *name = name_of(record), *inspect = xasprintf("/containers/%s/json", name);
    AUTO_FREE char *start = xasprintf("/containers/%s/start", name);
    AUTO_JSON cJSON *found = NULL;

    int r = engine_call("GET", inspect, NULL, &found, err);
    if (json_get_bool(json_get(found, "State"), "Running", false) &&
        streq(json_get_string(json_get(json_get(found, "Config"), "Labels"), LABEL_BESIDE),
              started))
        return 0;
    r = r == -ENOENT ? 0 : r ?: docker_filter_remove(record, err);
    r = r ?: create(record, details, started, err) ?: engine_call("POST", start, NULL, NULL, err);
    return r < 0 ? error_wrap(err, r, "cannot start its name filter") : 0;
}

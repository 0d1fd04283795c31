#include "controller/backend/docker/docker_bundle.h"

#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_volume.h"

#define EXIT_NO_OUTER 3

/* One that is whole is left alone, since workstations run from it. Other controllers share it. */
static const char fill_script[] =
    "if ! diff -rq --no-dereference /opt/berth /bundle; then"
    "  find /bundle -mindepth 1 -delete && cp -a /opt/berth/. /bundle && sync -f /bundle || exit 1;"
    "fi;"
    "[ -x /bundle/berth-outer ] || exit 3";

static struct {
    struct fiber_lock lock;
    struct shared_volume volume;
    bool has_outer;
} checked;

static int check_and_fill(const struct docker_image *own, const struct shared_volume *volume,
                          struct error *err)
{
    const char *const argv[] = {"flock", "/bundle", "sh", "-c", fill_script};
    AUTO_JSON cJSON *command = cJSON_CreateStringArray(argv, ARRAY_SIZE(argv));
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();

    if (streq(checked.volume.name, volume->name) && streq(checked.volume.mark, volume->mark))
        return 0;
    docker_volume_mount(mounts, volume->name, "/bundle");

    AUTO_JSON cJSON *host = docker_chore_host(mounts);
    const struct docker_helper helper = {.image_id = own->id, .command = command, .host = host};
    int status = docker_run_once(&helper, err);
    if (status < 0)
        return status;
    if (status != 0 && status != EXIT_NO_OUTER)
        return error_set(err, EIO,
                         "cannot copy Berth's programs into the volume %s (status %d); the owner "
                         "must make room on the engine's disk, or run `berth setup`",
                         volume->name, status);
    checked.volume = *volume;
    checked.has_outer = status == 0;
    return 0;
}

int docker_bundle_mount(const struct record *record, const char *target, cJSON *mounts,
                        struct error *err)
{
    struct docker_image own;

    int r = docker_image_own(&own, err);
    if (r < 0)
        return r;
    struct shared_volume volume = docker_volume_of_image(VOLUME_BUNDLE, own.id);
    if ((r = fiber_lock(&checked.lock)) < 0)
        return error_sys(err, r, "cannot prepare %s", volume.name);

    AUTO(fiber_unlock) struct fiber_lock *held = &checked.lock;
    if ((r = docker_volume_find_or_make(&volume, err) ?: check_and_fill(&own, &volume, err)) < 0)
        return r;
    if (record_has_outer(record) && !checked.has_outer)
        return error_set(err, ENOPKG,
                         "Berth's image %s is from an older version, and cannot build the "
                         "boundary; the owner must run `berth setup`, or build BERTH_IMAGE again",
                         own.name);
    json_set_bool(docker_volume_mount(mounts, volume.name, target), "ReadOnly", true);
    return 0;
}

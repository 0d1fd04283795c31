#include "controller/backend/docker/engine.h"

#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_proxy.h"
#include "controller/base/settings.h"
#include "controller/client/shell_word.h"
#include "controller/features/doctor/doctor.h"
#include "lib/base/units.h"

#include <sys/xattr.h>

#define LABEL_MAX 256
#define CONTAINER_LABEL "container_file_t"

static bool wants_privileges(void)
{
    return streq(settings.profile, "workstation");
}

static bool has_option(const cJSON *info, const char *name)
{
    const cJSON *option;

    cJSON_ArrayForEach(option, json_get(info, "SecurityOptions")) {
        struct slice rest = slice_of(json_as_string(option)), first = SLICE_NONE;

        slice_split(&rest, ',', &first);
        if (slice_eat(&first, "name=") && slice_is(first, name))
            return true;
    }
    return false;
}

static const char *text_of(const cJSON *info, const char *key)
{
    return json_get_string(info, key) ?: "unknown";
}

static bool check_runtime(cJSON *findings, const cJSON *info)
{
    AUTO_BUF struct buf names = BUF_LIMITED(KIB);
    const cJSON *runtimes = json_get(info, "Runtimes"), *runtime;

    if (!settings.runtime)
        return true;

    /* A containerd shim, such as io.containerd.kata.v2, needs no entry. The trial will tell. */
    if (json_get(runtimes, settings.runtime) || strchr(settings.runtime, '.')) {
        found_ok(findings, "runtime", "%s", settings.runtime);
        return true;
    }
    cJSON_ArrayForEach(runtime, runtimes)
        buf_printf(&names, "%s%s", names.len ? ", " : "", runtime->string ?: "");
    found_failure(findings, "runtime",
                  "add it under \"runtimes\" in the engine's daemon.json, or unset BERTH_RUNTIME",
                  "the engine has no runtime %s, only %s", settings.runtime, buf_string(&names));
    return false;
}

static void check_rootless(cJSON *findings, const cJSON *info, const struct engine_info *engine)
{
    if (has_option(info, "userns") && wants_privileges())
        found_failure(findings, "rootless",
                      "take userns-remap out of the engine's daemon.json, or set "
                      "BERTH_PROFILE=hardened and BERTH_STORAGE=volume",
                      "the engine remaps users, so it refuses privileged containers");
    else if (!engine->is_rootless)
        found_ok(findings, "rootless", "no, the engine runs as root");
    else if (wants_privileges())
        found_failure(findings, "rootless",
                      "point DOCKER_HOST at an engine that runs as root, or set "
                      "BERTH_PROFILE=hardened, which has no root and no Docker",
                      "the engine is rootless, so it cannot build the default profile's boundary");
    else if (!engine->is_beside)
        found_warning(findings, "rootless",
                      "if it has one, run the controller on that machine, outside any container",
                      "the engine is rootless, and does not show the fence a public address of "
                      "its machine");
    else
        found_ok(findings, "rootless", "yes, which the hardened profile can use");
}

static bool is_labelled(const char *path)
{
    char label[LABEL_MAX] = "";

    return getxattr(path, "security.selinux", label, sizeof(label) - 1) > 0 &&
           strstr(label, ":" CONTAINER_LABEL ":");
}

/* A privileged container is not confined. Any other may use only volumes and labelled folders. */
static void check_selinux(cJSON *findings, const cJSON *info, const struct engine_info *engine)
{
    bool binds = settings.storage ? streq(settings.storage, "bind") : engine->shares_files;
    AUTO_FREE char *folder = settings_data_path("workspaces"), *word = shell_word(folder);
    AUTO_FREE char *fix = xasprintf("set BERTH_STORAGE=volume, or run `mkdir -p %s && sudo chcon "
                                    "-R -t " CONTAINER_LABEL " %s`",
                                    word, word);

    if (!has_option(info, "selinux"))
        found_ok(findings, "selinux", "the engine does not use it");
    else if (!binds || is_labelled(folder))
        found_ok(findings, "selinux", "in use, and workspaces' files are labelled for containers");
    else
        findings_add(findings, "selinux", wants_privileges() ? "warning" : "failed", fix,
                     "it keeps hardened workspaces out of %s", folder);
}

static void check_cgroups(cJSON *findings, const cJSON *info)
{
    static const char *const limits[][2] = {
        {"MemoryLimit", "memory"}, {"PidsLimit", "processes"}, {"CpuCfsQuota", "CPU"}};
    AUTO_BUF struct buf missing = {0};

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        if (!json_get_bool(info, limits[i][0], true))
            buf_printf(&missing, "%s%s", missing.len ? ", " : "", limits[i][1]);
    if (!missing.len)
        found_ok(findings, "cgroups", "v%s, with limits on memory, processes and CPU",
                 json_get_string(info, "CgroupVersion") ?: "1");
    else
        found_failure(findings, "cgroups",
                      has_option(info, "rootless")
                          ? "use cgroup v2, set `Delegate=cpu cpuset io memory pids` for "
                            "user@.service, and log in again"
                          : "boot the engine's kernel with those controllers on, such as with "
                            "`cgroup_enable=memory`",
                      "the engine cannot limit %s", buf_string(&missing));
}

static void check_storage(cJSON *findings, const cJSON *info)
{
    const char *driver = text_of(info, "Driver");

    if (streq(driver, "vfs"))
        found_warning(findings, "storage driver",
                      "put the engine's data-root on ext4 or xfs, and set its storage-driver to "
                      "overlay2",
                      "the engine uses vfs, which copies the whole image for each workstation");
    else
        found_ok(findings, "storage driver", "%s", driver);
}

/* Pulls nothing. Another image needs Berth's own too, for init and the agent. */
static bool check_image(cJSON *findings)
{
    AUTO_FREE char *escaped = http_escape(settings.image), *word = shell_word(settings.image);
    AUTO_FREE char *path = xasprintf("/images/%s/json", escaped);
    AUTO_FREE char *fix = xasprintf("run `docker pull %s`, or unset BERTH_IMAGE", word);
    AUTO_JSON cJSON *details = NULL;
    char size[UNITS_TEXT_SIZE];
    struct docker_image own;
    struct error err;

    int r = engine_call("GET", path, NULL, &details, &err);
    if (r == -ENOENT)
        found_failure(findings, "image",
                      backend_image_is_local(settings.image) ? "run `berth setup`" : fix,
                      "the engine lacks %s", settings.image);
    else if (r < 0 || (r = docker_image_own(&own, &err)) < 0)
        found_error(findings, "image", "check BERTH_IMAGE", &err);
    else
        found_ok(findings, "image", "%s, %s", settings.image,
                 units_format_size(json_get_int(details, "Size", 0), size));
    return r == 0;
}

const char *doctor_check_engine(cJSON *findings)
{
    AUTO_JSON cJSON *info = NULL;
    struct engine_info engine;
    struct error err;

    if ((engine_info(&engine, &err) ?: engine_call("GET", "/info", NULL, &info, &err)) < 0) {
        found_error(findings, "engine", "restart Docker, and see that `docker info` works", &err);
        return "the engine";
    }
    found_ok(findings, "engine", "version %s, on %s", text_of(info, "ServerVersion"),
             text_of(info, "OperatingSystem"));
    check_rootless(findings, info, &engine);
    check_selinux(findings, info, &engine);
    check_cgroups(findings, info);
    check_storage(findings, info);
    docker_proxy_check(findings);

    bool has_runtime = check_runtime(findings, info);
    return !check_image(findings) ? "the image" : !has_runtime ? "the runtime" : NULL;
}

#include "controller/workspace/boundary.h"

#include "controller/base/settings.h"
#include "lib/protocol/outer.h"

#define INSPECT_TIMEOUT_MS 3000

static const char *const meanings[] = {
    [BOUNDARY_UNKNOWN] = "unknown, since the engine does not say",
    [BOUNDARY_NONE] = "privileged: a privileged container, which guards against accidents, but "
                      "root in it can reach the host",
    [BOUNDARY_CONTAINER] = "workstation: root in an unprivileged container",
    [BOUNDARY_USER_NAMESPACE] = "workstation: a user namespace, so root in it is nobody on the "
                                "host, whose kernel it shares",
    [BOUNDARY_HARDENED] =
        "hardened: an unprivileged container, with no root and a read-only system",
};

static struct runtime planned(const struct record *record)
{
    struct runtime runtime = {.boundary = record_has_outer(record)       ? BOUNDARY_USER_NAMESPACE
                                          : record_is_privileged(record) ? BOUNDARY_NONE
                                          : record->profile == PROFILE_HARDENED
                                              ? BOUNDARY_HARDENED
                                              : BOUNDARY_CONTAINER};

    runtime.unfenced =
        record->network != NETWORK_NONE && !settings.fence && !record_has_outer(record) &&
        (runtime.boundary == BOUNDARY_CONTAINER || streq(record->backend, kubernetes_backend.name));
    slice_copy(slice_of(record->runtime), runtime.oci_runtime, sizeof(runtime.oci_runtime));
    return runtime;
}

/* A runtime cannot change while the link to it lasts, so the back end is asked once. */
struct runtime boundary_in_force(struct workspace *workspace)
{
    AUTO_RECORD struct record record = record_copy(&workspace->record);
    struct link *link = &workspace->link;
    struct runtime runtime = {0};
    SCOPED_TIMEOUT(INSPECT_TIMEOUT_MS);

    if (link->up && link->runtime.boundary)
        return link->runtime;
    if (record.kind == KIND_ATTACHED || (record.state != WORKSPACE_RUNNING && !link->up))
        return planned(&record);
    int r = workspace->backend->inspect(&record, &runtime, IGNORE_ERROR);
    if (r == -ENOENT || (r == 0 && !runtime.running))
        return planned(&record);
    if (r == 0 && link->up && link->generation == record.generation)
        link->runtime = runtime;
    return runtime;
}

/* A runtime's name is the owner's choice, and proves nothing about what it isolates. */
static char *describe(const struct record *record, const struct runtime *runtime)
{
    const char *name = runtime->oci_runtime;
    bool is_usual = !*name || settings_list_has("runc,crun,youki,nvidia", name);
    AUTO_BUF struct buf line = {0};

    if (record->kind == KIND_ATTACHED)
        return xstrdup("that of the attached machine, which Berth did not make");
    buf_puts(&line, meanings[runtime->boundary]);
    if (!is_usual && runtime->boundary == BOUNDARY_NONE)
        buf_printf(&line, ", unless the runtime %s gives it a kernel of its own", name);
    else if (!is_usual)
        buf_printf(&line, ", and whatever the runtime %s adds", name);
    if (runtime->boundary != BOUNDARY_NONE && runtime->unfenced)
        buf_puts(&line, ". It has no fence, so Berth does not limit what it can connect to");
    if (runtime->boundary == BOUNDARY_NONE && record->profile != PROFILE_PRIVILEGED)
        buf_puts(&line, ". An older Berth started it; `berth workspace upgrade` moves it behind "
                        "the boundary");
    return xstrdup(buf_string(&line));
}

char *boundary_describe(const struct record *record, const struct runtime *runtime)
{
    struct record usual = {.profile = record_choice(profile_names, settings.profile, 0),
                           .backend = settings.backend,
                           .runtime = settings.runtime};
    struct runtime expected = planned(&usual);

    return record ? describe(record, runtime) : describe(&usual, &expected);
}

/* A log has the lines of earlier starts too. */
static struct slice last_reason(const char *words)
{
    const char *reason = "the container's log does not say why";

    while ((words = strstr(words, OUTER_NO_BOUNDARY ": ")))
        reason = words += strlen(OUTER_NO_BOUNDARY ": ");
    return SLICE(reason, strcspn(reason, "\n"));
}

int boundary_refuse(const struct workspace *workspace, const char *last_words, struct error *err)
{
    const struct record *record = &workspace->record;
    struct slice reason = last_reason(last_words);
    bool is_new = workspace->stage != STAGE_ESTABLISHED;
    bool is_its_disk =
        slice_contains(reason, "file system") &&
        (record->storage == STORAGE_CLAIM ||
         (record->storage == STORAGE_BIND && !slice_contains(reason, "folder " OUTER_OWNERS)));

    return error_set(
        err, ENOBOUNDARY,
        OUTER_NO_BOUNDARY ": %.*s; the owner can %srun `berth workspace %s %s` with `--profile "
                          "hardened` (no root and no Docker) or `--profile privileged` (root in it "
                          "can take over the host)",
        (int)reason.len, reason.data,
        !is_its_disk ? ""
        : is_new && record->storage == STORAGE_CLAIM
            ? "name a class of ext4, XFS or btrfs volumes in BERTH_KUBE_STORAGE_CLASS, or "
        : is_new ? "set BERTH_STORAGE=volume, or "
                 : "move its folders to ext4, XFS or btrfs, or ",
        is_new ? "create" : "set", strchr(record->name, HIDDEN_MARK) ? "NAME" : record->name);
}

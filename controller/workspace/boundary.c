#include "controller/workspace/boundary.h"

#include "controller/base/settings.h"

#define PRIVILEGED                                                                                 \
    "workstation: a privileged container, which guards against accidents, but root in it can "     \
    "reach the host"
#define HARDENED "hardened: an unprivileged container, with no root and a read-only system"
#define UNPRIVILEGED "workstation: root in an unprivileged container"

/* A runtime's name is the owner's choice, and proves nothing about what it isolates. */
static char *describe(const struct record *record)
{
    bool privileged = record_is_privileged(record);
    const char *container = privileged                            ? PRIVILEGED
                            : record->profile == PROFILE_HARDENED ? HARDENED
                                                                  : UNPRIVILEGED;

    if (record->kind == KIND_ATTACHED)
        return xstrdup("that of the attached machine, which Berth did not make");
    if (!record->runtime || settings_list_has("runc,crun,youki,nvidia", record->runtime))
        return xstrdup(container);
    if (privileged)
        return xasprintf("%s, unless the runtime %s gives it a kernel of its own", container,
                         record->runtime);
    return xasprintf("%s, and whatever the runtime %s adds", container, record->runtime);
}

char *boundary_describe(const struct record *record)
{
    struct record usual = {.profile = record_choice(profile_names, settings.profile, 0),
                           .runtime = settings.runtime};

    return describe(record ?: &usual);
}

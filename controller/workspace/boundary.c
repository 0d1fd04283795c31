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
    const char *container = privileged                   ? PRIVILEGED
                            : record_is_hardened(record) ? HARDENED
                                                         : UNPRIVILEGED;

    if (record->endpoint)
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
    AUTO_RECORD struct record usual = {.profile = xstrdup(settings.profile),
                                       .runtime = xstrdup(settings.runtime)};

    return describe(record ?: &usual);
}

#include "agent/provision/dpkg.h"

#include "lib/base/fs.h"

#include <fcntl.h>

#define RECORDS_MAX (64 * MIB)
#define PACKAGE_NAME_MAX 255

struct stanza {
    struct slice package, architecture, status, automatic;
};

/* A field's continuation lines begin with a space, so none is taken for a field. */
static bool next_stanza(struct slice *rest, struct stanza *stanza)
{
    struct slice line;

    *stanza = (struct stanza){0};
    while (slice_split(rest, '\n', &line) && (line.len || !stanza->package.len)) {
        if (slice_eat(&line, "Package: "))
            stanza->package = line;
        else if (slice_eat(&line, "Architecture: "))
            stanza->architecture = line;
        else if (slice_eat(&line, "Status: "))
            stanza->status = line;
        else if (slice_eat(&line, "Auto-Installed: "))
            stanza->automatic = line;
    }
    return stanza->package.len > 0;
}

static struct slice native_architecture(struct slice status)
{
    struct stanza stanza;

    while (next_stanza(&status, &stanza))
        if (slice_is(stanza.package, "dpkg"))
            return stanza.architecture;
    return SLICE_NONE;
}

static char *name_of(const struct stanza *stanza, struct slice native)
{
    struct slice architecture = stanza->architecture;

    if (!architecture.len || slice_is(architecture, "all") || slice_equal(architecture, native))
        return xasprintf("%.*s", SLICE_ARG(stanza->package));
    return xasprintf("%.*s:%.*s", SLICE_ARG(stanza->package), SLICE_ARG(architecture));
}

cJSON *dpkg_parse_manual(struct slice status, struct slice extended_states)
{
    struct slice native = native_architecture(status);
    AUTO_JSON cJSON *automatic = cJSON_CreateObject();
    cJSON *manual = cJSON_CreateObject();
    struct stanza stanza;

    while (next_stanza(&extended_states, &stanza)) {
        AUTO_FREE char *name = name_of(&stanza, native);

        cJSON_AddBoolToObject(automatic, name, slice_is(stanza.automatic, "1"));
    }
    while (next_stanza(&status, &stanza)) {
        AUTO_FREE char *name = name_of(&stanza, native);
        bool gone = slice_ends_with(stanza.status, " not-installed") ||
                    slice_ends_with(stanza.status, " config-files");

        if (!gone && !json_get_bool(automatic, name, false) && dpkg_is_name(slice_of(name)))
            cJSON_AddBoolToObject(manual, name, slice_ends_with(stanza.status, " installed"));
    }
    return manual;
}

int dpkg_read_manual(cJSON **packages, struct error *err)
{
    AUTO_BUF struct buf status = BUF_LIMITED(RECORDS_MAX), extended = BUF_LIMITED(RECORDS_MAX);

    int r = fs_read_optional(DPKG_FOLDER "/status", &status, err)
                ?: fs_read_optional(DPKG_APT_FOLDER "/extended_states", &extended, err);
    if (r == 0)
        *packages = dpkg_parse_manual(buf_slice(&status), buf_slice(&extended));
    return r;
}

bool dpkg_is_busy(void)
{
    AUTO_CLOSE int fd = open(DPKG_FOLDER "/lock-frontend", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct flock lock = {.l_type = F_WRLCK};

    return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool dpkg_is_name(struct slice text)
{
    char name[PACKAGE_NAME_MAX + 1];

    /* To apt-get, a dash at the end means "remove". */
    return text.len >= 2 && slice_copy(text, name, sizeof(name)) &&
           strchr(LOWER_CASE_AND_DIGITS, name[0]) &&
           strspn(name, LOWER_CASE_AND_DIGITS "+-.:") == text.len && name[text.len - 1] != '-';
}

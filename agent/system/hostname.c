#include "agent/system/hostname.h"

#include "agent/exec/profile.h"
#include "agent/provision/ledger.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/protocol/spare.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/utsname.h>

#define NAME_FILE LEDGER_STATE_FOLDER "/hostname"
#define HOSTS_FILE "/etc/hosts"
#define HOSTS_MAX MIB

/* In place, since two of the files are mounts. If a crash loses the third, berth/hello mends it. */
static int overwrite(const char *path, struct slice text, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);

    int r = fd < 0 ? -errno : fd_write_all(fd, text);
    return r < 0 ? error_sys(err, r, "cannot write %s", path) : 0;
}

static int rename_in_hosts(const char *name, struct error *err)
{
    AUTO_BUF struct buf hosts = BUF_LIMITED(HOSTS_MAX), renamed = {0};
    struct slice line;

    int r = fs_read_optional(HOSTS_FILE, &hosts, err);
    for (struct slice rest = buf_slice(&hosts); slice_split(&rest, '\n', &line);) {
        bool is_ours = slice_ends_with(line, "\t" SPARE_HOSTNAME);

        buf_append(&renamed, slice_head(line, line.len - (is_ours ? strlen(SPARE_HOSTNAME) : 0)));
        buf_printf(&renamed, "%s\n", is_ours ? name : "");
    }
    return r ?: overwrite(HOSTS_FILE, buf_slice(&renamed), err);
}

int hostname_adopt(const char *name, struct error *err)
{
    struct utsname machine;

    if (!name || uname(&machine) < 0 || !streq(machine.nodename, SPARE_HOSTNAME) ||
        streq(name, SPARE_HOSTNAME))
        return 0;
    if (sethostname(name, strlen(name)) < 0)
        return error_errno(err, "cannot set the host name");
    profile_set("HOSTNAME", name);

    AUTO_FREE char *line = xasprintf("%s\n", name);
    int r = overwrite("/etc/hostname", slice_of(line), err) ?: rename_in_hosts(name, err);
    r = r ?: fs_mkdirs(LEDGER_STATE_FOLDER, 0755, err);
    return r ?: overwrite(NAME_FILE, slice_of(line), err);
}

bool hostname_was_adopted(void)
{
    return access(NAME_FILE, F_OK) == 0;
}

void hostname_recall(void)
{
    AUTO_BUF struct buf line = BUF_LIMITED(HOST_NAME_MAX + 1);
    struct error err;

    if (!streq(getenv("HOSTNAME"), SPARE_HOSTNAME) || fs_read_optional(NAME_FILE, &line, &err) < 0)
        return;
    AUTO_FREE char *name = slice_to_string(slice_trim(buf_slice(&line)));
    if (!name || !*name)
        return;
    profile_set("HOSTNAME", name); /* an earlier agent may have done the rest */
    if (hostname_adopt(name, &err) < 0)
        log_line("%s", err.message);
}

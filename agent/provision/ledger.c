#include "agent/provision/ledger.h"

#include "agent/provision/dpkg.h"
#include "agent/provision/package_list.h"
#include "lib/base/fs.h"
#include "lib/io/fiber.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define CONFIG_FOLDER ".config/berth"
#define LIST_NAME "packages"
#define SEEN_PATH LEDGER_STATE_FOLDER "/packages-seen"

/* For when inotify cannot be had, whose limit all of a host's containers share, or a write failed.
 */
#define RECHECK_MS (10 * 1000)

static bool holding;
static char *problem;

char *ledger_config_path(const char *name)
{
    return xasprintf("%s/" CONFIG_FOLDER "/%s", getenv("HOME") ?: "", name);
}

static int read_list(const char *path, cJSON **packages, cJSON *odd, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(PACKAGE_LIST_MAX);

    int r = fs_read_optional(path, &text, err);
    if (r == 0 && (r = package_list_parse(buf_slice(&text), packages, odd, err)) < 0)
        return error_wrap(err, r, "%s", path);
    return r;
}

int ledger_read(cJSON **packages, cJSON *odd, struct error *err)
{
    AUTO_FREE char *path = ledger_config_path(LIST_NAME);

    return read_list(path, packages, odd, err);
}

static int edit_list(const char *path, const cJSON *added, const cJSON *removed, struct error *err)
{
    AUTO_BUF struct buf old = BUF_LIMITED(PACKAGE_LIST_MAX), new = BUF_LIMITED(PACKAGE_LIST_MAX);
    AUTO_FREE char *real = realpath(path, NULL); /* it may be a link into someone's dotfiles */

    int r = fs_read_optional(path, &old, err);
    if (r < 0)
        return r;
    if ((r = package_list_edit(&new, buf_slice(&old), added, removed, err)) < 0)
        return error_wrap(err, r, "%s", path);
    if (slice_equal(buf_slice(&old), buf_slice(&new)))
        return 0;
    return fs_replace(real ?: path, buf_slice(&new), 0644, err);
}

/* Every first boot waits for this, so unlike fs_replace it does not wait for the disk. */
static int note_seen(const cJSON *packages, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(PACKAGE_LIST_MAX);

    int r = package_list_edit(&text, SLICE_NONE, packages, NULL, err)
                ?: fs_mkdirs(LEDGER_STATE_FOLDER, 0755, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = open(SEEN_PATH ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || fd_write_all(fd, buf_slice(&text)) < 0 || rename(SEEN_PATH ".new", SEEN_PATH) < 0)
        return error_errno(err, "cannot write %s", SEEN_PATH);
    return 0;
}

static int record_changes(struct error *err)
{
    AUTO_FREE char *folder = ledger_config_path(""), *path = ledger_config_path(LIST_NAME);
    AUTO_JSON cJSON *now = NULL, *seen = NULL, *added = NULL, *removed = NULL;

    int r = dpkg_read_manual(&now, err) ?: read_list(SEEN_PATH, &seen, NULL, err);
    if (r < 0 || cJSON_GetArraySize(seen) == 0)
        return r ?: note_seen(now, err);

    added = package_list_without(now, seen);
    removed = package_list_without(seen, now);
    if (!added->child && !removed->child)
        return 0;
    r = fs_mkdirs(folder, 0755, err) ?: edit_list(path, added, holding ? NULL : removed, err);
    return r ?: note_seen(now, err);
}

static void catch_up(void)
{
    struct error err;

    free(TAKE_PTR(problem));
    if (record_changes(&err) < 0)
        problem = xstrdup(err.message);
}

/* The closing of dpkg's lock ends each run of apt-get or dpkg, and apt-mark renames its file. */
static int open_watch(void)
{
    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0 || inotify_add_watch(fd, DPKG_FOLDER, IN_CLOSE_WRITE) < 0)
        return -1;
    inotify_add_watch(fd, DPKG_APT_FOLDER, IN_MOVED_TO);
    return TAKE_FD(fd);
}

static int await_change(int watch)
{
    char events[4 * KIB];

    if (watch < 0)
        return fiber_sleep(RECHECK_MS);

    SCOPED_TIMEOUT(problem ? RECHECK_MS : -1);
    int r = fiber_wait_readable(watch);
    while (read(watch, events, sizeof(events)) > 0)
        continue;
    return r == -ETIMEDOUT ? 0 : r;
}

static void follow(UNUSED void *unused)
{
    AUTO_CLOSE int watch = open_watch();

    while (await_change(watch) == 0)
        if (!dpkg_is_busy())
            catch_up();
    if (watch < 0)
        catch_up();
}

void ledger_start(void)
{
    if (access(DPKG_FOLDER, F_OK) < 0)
        return;
    catch_up();
    fiber_start(NULL, follow, NULL);
}

void ledger_hold(bool held)
{
    if (!held && access(DPKG_FOLDER, F_OK) == 0)
        catch_up();
    holding = held;
}

const char *ledger_problem(void)
{
    return problem;
}

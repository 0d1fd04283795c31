#include "controller/cli/ssh_keys.h"

#include "controller/base/data_dir.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"

#include <fcntl.h>
#include <sys/file.h>

#define HOST_KEYS "ssh/host-keys"
#define KEY_FILE_MAX (16 * KIB)

/* Returns a descriptor that holds the lock, since an editor makes several connections at once. */
static int lock_keys(struct error *err)
{
    AUTO_FREE char *path = settings_data_path(HOST_KEYS);

    int r = data_dir_prepare(err) ?: fs_mkdirs(path, 0700, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", path);
    return TAKE_FD(folder);
}

/* The public half is written last, so a key that lacks it was cut short. */
static int make_key(const char *path, struct error *err)
{
    AUTO_FREE char *public = xasprintf("%s.pub", path);
    const char *argv[] = {"ssh-keygen", "-q",    "-t", "ed25519", "-N", "",
                          "-C",         "berth", "-f", path,      NULL};
    AUTO_PROCESS struct process keygen = {0};

    if (access(path, F_OK) == 0 && access(public, F_OK) == 0)
        return 0;
    unlink(path);
    int r = process_start(&(struct process_spec){argv, .fds[STDERR_FILENO] = STDERR_FILENO},
                          &keygen, err);
    if (r < 0)
        return error_wrap(err, r, "this needs OpenSSH's client, as in the package openssh-client");
    if (process_wait(&keygen) != 0)
        return error_set(err, EIO, "ssh-keygen cannot make %s", path);
    return fs_sync(path, err) ?: fs_sync(public, err);
}

const char *ssh_keys_parent(void)
{
    return settings.compose_project ? getenv("WRAPPER_KEYS_PARENT") : settings.data_dir;
}

static int fail_unwrapped(struct error *err)
{
    return error_set(err, ENOTSUP,
                     "under Compose, ssh and its keys are outside this container; run this through "
                     "`./berth`");
}

int ssh_keys_prepare(struct error *err)
{
    if (settings.compose_project)
        return ssh_keys_parent() ? 0 : fail_unwrapped(err);

    AUTO_FREE char *identity = settings_data_path(SSH_IDENTITY);
    AUTO_CLOSE int lock = lock_keys(err);

    return lock < 0 ? lock : make_key(identity, err);
}

static char *host_key_path(const char *id, const char *ending)
{
    return xasprintf("%s/" HOST_KEYS "/%s%s", settings.data_dir, id, ending);
}

static bool is_listed(const cJSON *workspaces, const char *file)
{
    const cJSON *workspace;

    cJSON_ArrayForEach(workspace, workspaces)
        if (skip_prefix(file, json_get_string(workspace, "id")))
            return true;
    return false;
}

static void delete_unused(int folder, const cJSON *workspaces)
{
    AUTO(closedir) DIR *entries = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (*entry->d_name != '.' && !is_listed(workspaces, entry->d_name))
            unlinkat(folder, entry->d_name, 0);
}

/* Made anew each time, since a name may have passed to another workspace. */
static int write_known_hosts(const cJSON *workspaces, struct error *err)
{
    AUTO_FREE char *path = settings_data_path(SSH_KNOWN_HOSTS);
    AUTO_BUF struct buf lines = {0};
    const cJSON *workspace;

    cJSON_ArrayForEach(workspace, workspaces) {
        const char *id = json_get_string(workspace, "id");
        AUTO_FREE char *public = host_key_path(id, ".pub");
        AUTO_BUF struct buf key = BUF_LIMITED(KEY_FILE_MAX);

        if (fs_read(public, &key, IGNORE_ERROR) == 0)
            buf_printf(&lines, "%s" SSH_HOST_SUFFIX ",%s" SSH_HOST_SUFFIX " %.*s\n",
                       json_get_string(workspace, "name"), id,
                       SLICE_ARG(slice_trim(buf_slice(&key))));
    }
    return fs_replace(path, buf_slice(&lines), 0600, err);
}

int ssh_keys_for_server(const cJSON *workspaces, const char *id, struct buf *keys,
                        struct error *err)
{
    AUTO_FREE char *user = settings_data_path(SSH_IDENTITY ".pub"), *host = host_key_path(id, "");

    if (settings.compose_project)
        return getenv("WRAPPER_KEYS") ? buf_printf(keys, "%s\n\n", getenv("WRAPPER_KEYS"))
                                      : fail_unwrapped(err);
    int r = ssh_keys_prepare(err);
    AUTO_CLOSE int lock = r ?: lock_keys(err);
    if (lock < 0)
        return lock;
    delete_unused(lock, workspaces);
    r = make_key(host, err) ?: write_known_hosts(workspaces, err);
    return r ?: fs_read(user, keys, err) ?: fs_read(host, keys, err) ?: buf_putc(keys, '\n');
}

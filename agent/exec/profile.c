#include "agent/exec/profile.h"
#include "agent/exec/environment.h"
#include "agent/exec/process.h"
#include "agent/exec/process_tree.h"
#include "lib/base/fs.h"
#include "lib/protocol/control.h"

#include <envz.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PROFILE_TIMEOUT_MS 10000

/*
 * Runs in an interactive shell, since most copies of .bashrc return early from any other. It reads
 * every file that an installer may have chosen. /etc/profile sets PATH afresh, so the folders that
 * the image had added are put back.
 */
static const char read_profile_script[] =
    "exec 9>&3 3>&-; unset HISTFILE; berth_path=$PATH:\n"
    "[ -r /etc/profile ] && . /etc/profile\n"
    "berth_lost=\n"
    "while [ -n \"$berth_path\" ]; do\n"
    "  case :$PATH: in *:\"${berth_path%%:*}\":*) ;; *) berth_lost=$berth_lost${berth_path%%:*}:; "
    "esac\n"
    "  berth_path=${berth_path#*:}\n"
    "done\n"
    "PATH=$berth_lost$PATH\n"
    "[ -r ~/.profile ] && . ~/.profile\n"
    "[ -n \"$BASH\" ] && [ -r ~/.bash_profile ] && . ~/.bash_profile\n"
    "[ -n \"$BASH\" ] && [ -r ~/.bashrc ] && . ~/.bashrc\n"
    "exec /bin/cat /proc/self/environ >&9\n";

/* nvm's default changes what the profile does, without any change to the profile. */
static const char *const watched_patterns[] = {
    "/etc/profile", "/etc/profile.d",  "/etc/profile.d/*", "/etc/bash.bashrc",
    "~/.profile",   "~/.bash_profile", "~/.bashrc",        "~/.nvm/alias/default",
};

/* What describes that one shell, or the agent's own start, is not handed on. */
static const char *const private_names[] = {
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "PS1",
    "TERM",
    PROCESS_TREE_MARK_NAME,
    CONTROL_LISTEN_VARIABLE,
    CONTROL_FD_VARIABLE,
};

static struct {
    struct buf login;
    struct buf watched;     /* paths, each ended by a NUL */
    struct buf fingerprint; /* of those files, when they were last read */
    char *problem;
    struct fiber_lock lock;
} profile;

/* Files that were read twice, once through another, have added their folders twice. */
static void add_path(struct buf *list, struct slice folders)
{
    AUTO_BUF struct buf entry = {0};
    struct slice folder, earlier;

    buf_puts(&entry, "PATH=");
    while (slice_split(&folders, ':', &folder)) {
        struct slice kept = slice_skip(buf_slice(&entry), strlen("PATH="));
        bool repeated = !folder.len;

        while (!repeated && slice_split(&kept, ':', &earlier))
            repeated = slice_equal(earlier, folder);
        if (!repeated)
            buf_printf(&entry, "%.*s:", (int)folder.len, folder.data);
    }
    buf_add_string(list, slice_head(buf_slice(&entry), MAX(entry.len - 1, strlen("PATH="))));
}

static void inherit(struct buf *list, const char *entry)
{
    struct slice name = SLICE(entry, strcspn(entry, "="));

    for (size_t i = 0; i < ARRAY_SIZE(private_names); i++)
        if (slice_is(name, private_names[i]))
            return;
    if (skip_prefix(entry, "PATH="))
        add_path(list, slice_of(entry + strlen("PATH=")));
    else if (entry[name.len])
        buf_add_string(list, slice_of(entry));
}

static void list_own_environment(struct buf *list)
{
    AUTO_FREE char *shell = xasprintf("SHELL=%s", environment_shell());
    const char *defaults[] = {"PATH=" CONTROL_DEFAULT_PATH, "HOME=/", shell,
                              getuid() ? NULL : "USER=root"};

    for (char **entry = environ; *entry; entry++)
        inherit(list, *entry);
    for (size_t i = 0; i < ARRAY_SIZE(defaults) && defaults[i]; i++)
        if (!envz_entry(list->data, list->len, defaults[i]))
            inherit(list, defaults[i]);
}

static void list_watched_files(void)
{
    buf_clear(&profile.watched);
    for (size_t i = 0; i < ARRAY_SIZE(watched_patterns); i++) {
        const char *pattern = watched_patterns[i];
        glob_t found;

        if (*pattern == '~') {
            buf_printf(&profile.watched, "%s%s%c", getenv("HOME") ?: "", pattern + 1, '\0');
        } else if (glob(pattern, GLOB_NOCHECK, NULL, &found) == 0) {
            for (size_t k = 0; k < found.gl_pathc; k++)
                buf_printf(&profile.watched, "%s%c", found.gl_pathv[k], '\0');
            globfree(&found);
        }
    }
}

static void fingerprint_watched_files(struct buf *out)
{
    struct slice path;

    for (struct slice rest = buf_slice(&profile.watched); slice_split(&rest, '\0', &path);) {
        struct stat st = {0};

        stat(path.data, &st);
        const uint64_t facts[] = {st.st_ino, (uint64_t)st.st_size, (uint64_t)st.st_ctim.tv_sec,
                                  (uint64_t)st.st_ctim.tv_nsec};
        buf_append(out, SLICE(facts, sizeof(facts)));
    }
}

static int run_profile(const struct buf *own, struct buf *dump, struct error *err)
{
    AUTO_FREE char **envp = buf_to_vector(own);
    AUTO_CLOSE int fd = memfd_create("environment", MFD_CLOEXEC);
    AUTO_JOB struct job *job = NULL;
    const char *shell = environment_shell();
    const char *const bash[] = {shell, "--norc", "-ic", read_profile_script, NULL};
    const char *const plain[] = {shell, "-c", read_profile_script, NULL};

    if (fd < 0)
        return error_errno(err, "cannot start a shell");
    int r = process_run(&(struct process_spec){.kind = JOB_PRIVATE,
                                               .argv = environment_shell_is_bash() ? bash : plain,
                                               .cwd = "/",
                                               .envp = envp,
                                               .timeout_ms = PROFILE_TIMEOUT_MS,
                                               .fds = {[3] = fd}},
                        &job, err);
    if (r < 0)
        return r;
    if (job->cause == JOB_TIMED_OUT)
        return error_set(err, ENOEXEC, "they did not finish in %d s", PROFILE_TIMEOUT_MS / 1000);
    if (job->cause != JOB_EXITED)
        return error_set(err, EINTR, "the shell was killed");
    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, dump) < 0 ||
        (dump->len && buf_putc(dump, '\0') < 0))
        return error_set(err, ENOEXEC, "they export more than %zu KiB", PROFILE_EXPORTS_MAX / KIB);
    return dump->len ? 0 : error_set(err, ENOEXEC, "one of them ends or replaces the shell");
}

/* A profile that is at fault is not tried again until it changes, and the last good result stays.
 */
static void read_profile(void)
{
    AUTO_BUF struct buf own = {0}, dump = BUF_LIMITED(PROFILE_EXPORTS_MAX);
    struct slice entry;
    struct error err;

    list_own_environment(&own);
    list_watched_files();
    buf_clear(&profile.fingerprint);
    fingerprint_watched_files(&profile.fingerprint);
    int r = run_profile(&own, &dump, &err);
    if (r < 0 && r != -ENOEXEC)
        buf_clear(&profile.fingerprint);

    free(TAKE_PTR(profile.problem));
    if (r == -ENOEXEC)
        profile.problem = xasprintf("Changes to /etc/profile, ~/.profile and ~/.bashrc are not in "
                                    "effect: %s.",
                                    err.message);
    if (r < 0 && profile.login.len)
        return;
    buf_clear(&profile.login);
    for (struct slice rest = buf_slice(r < 0 ? &own : &dump); slice_split(&rest, '\0', &entry);)
        inherit(&profile.login, entry.data);
}

int profile_refresh(struct slice *variables)
{
    AUTO_BUF struct buf fingerprint = {0};

    int r = fiber_lock(&profile.lock);
    if (r < 0)
        return r;
    fingerprint_watched_files(&fingerprint);
    if (!fingerprint.len || !slice_equal(buf_slice(&fingerprint), buf_slice(&profile.fingerprint)))
        read_profile();
    fiber_unlock(&profile.lock);
    *variables = buf_slice(&profile.login);
    return fiber_status();
}

void profile_set(const char *name, const char *value)
{
    AUTO_BUF struct buf before = TAKE_VALUE(profile.login, (struct buf){0});
    AUTO_FREE char *prefix = xasprintf("%s=", name);
    struct slice entry;

    setenv(name, value, true);
    for (struct slice rest = buf_slice(&before); slice_split(&rest, '\0', &entry);)
        if (slice_starts_with(entry, prefix))
            buf_printf(&profile.login, "%s%s%c", prefix, value, '\0');
        else
            buf_add_string(&profile.login, entry);
}

const char *profile_problem(void)
{
    return profile.problem;
}

#include "agent/provision/provision.h"

#include "agent/exec/environment.h"
#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/provision/dpkg.h"
#include "agent/provision/ledger.h"
#include "agent/provision/package_list.h"
#include "lib/base/fs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#define SCRIPT_NAME "setup.sh"
/* It lists the packages that could not be installed, which are not tried again on this system. */
#define DONE_PATH LEDGER_STATE_FOLDER "/setup-1.done"
#define GIT_CONFIG_PATH "/etc/gitconfig"
#define GIT_CONFIG_MAX (1 * MIB)

/* Names are never patterns, a user's own apt is waited for, and no question is asked. */
#define APT_INSTALL                                                                                \
    "apt-get", "install", "--yes", "-o", "APT::Cmd::Pattern-Only=true", "-o",                      \
        "DPkg::Lock::Timeout=600", "-o", "Dpkg::Use-Pty=0", "-o",                                  \
        "Dpkg::Options::=--force-confold"
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

static struct job *setup;

struct run {
    struct job *job;
    cJSON *missing; /* the packages that are still to install */
    bool failed;
};

static void complain(struct run *run, const char *format, ...) PRINTF(2);
static void complain(struct run *run, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *words = xvasprintf(format, args);
    va_end(args);
    job_append(run->job, JOB_STDERR, slice_of(words));
    job_append(run->job, JOB_STDERR, slice_of("\n"));
    run->failed = true;
}

/* Returns the exit code. At shutdown, init ends commands before it ends the agent. */
static int execute(struct run *run, struct process_spec spec, struct error *err)
{
    AUTO_JSON cJSON *env = cJSON_CreateObject();
    AUTO_JOB struct job *child = NULL;

    json_set_string(env, "DEBIAN_FRONTEND", "noninteractive");
    spec.kind = JOB_PRIVATE;
    spec.parent = run->job;
    spec.env = env;
    int r = process_run(&spec, &child, err);
    if (r < 0)
        return r;
    if (child->signal == SIGTERM)
        return error_set(err, EINTR,
                         "The set-up was interrupted, and runs again at the next start");
    return child->exit_code;
}

/* For a command whose outcome shows in dpkg's records. */
static int attempt(struct run *run, const char *const *argv, struct error *err)
{
    int r = execute(run, (struct process_spec){.argv = argv}, err);

    return MIN(r, 0);
}

/* A package whose own script fails would otherwise make every later apt-get fail too. */
static int take_stock(struct run *run, struct error *err)
{
    AUTO_JSON cJSON *present = NULL;

    int r = dpkg_read_manual(&present, err);
    for (const cJSON *package = present ? present->child : NULL; package && r == 0;
         package = package->next) {
        if (cJSON_IsTrue(package))
            cJSON_DeleteItemFromObjectCaseSensitive(run->missing, package->string);
        else if (json_get(run->missing, package->string))
            r = attempt(run, ARGV("dpkg", "--remove", "--force-remove-reinstreq", package->string),
                        err);
    }
    return r;
}

static int install_together(struct run *run, struct error *err)
{
    static const char *const install[] = {APT_INSTALL};
    size_t count = ARRAY_SIZE(install);
    AUTO_FREE const char **argv =
        xcalloc(count + (size_t)cJSON_GetArraySize(run->missing) + 1, sizeof(*argv));
    const cJSON *package;

    memcpy(argv, install, sizeof(install));
    cJSON_ArrayForEach(package, run->missing)
        argv[count++] = package->string;
    return attempt(run, argv, err) ?: take_stock(run, err);
}

/* apt-get installs nothing if it cannot find one of the names. */
static int install_singly(struct run *run, struct error *err)
{
    AUTO_JSON cJSON *rest = cJSON_Duplicate(run->missing, true);
    int r = 0;

    for (const cJSON *package = rest->child; package && r == 0; package = package->next)
        r = attempt(run, ARGV(APT_INSTALL, package->string), err) ?: take_stock(run, err);
    return r;
}

static int install_missing(struct run *run, struct error *err)
{
    int wanted = cJSON_GetArraySize(run->missing);

    if (wanted == 0 || access(DPKG_FOLDER, F_OK) < 0)
        return 0;
    int r = attempt(run, ARGV("dpkg", "--configure", "--pending"), err)
                ?: attempt(run, ARGV("apt-get", "update"), err) ?: install_together(run, err);
    if (r == 0 && wanted > 1)
        r = install_singly(run, err);
    return r == -ENOPKG ? 0 : r;
}

static void read_wanted(struct run *run)
{
    AUTO_JSON cJSON *odd = cJSON_CreateArray();
    const cJSON *line;
    struct error err;

    if (ledger_read(&run->missing, odd, &err) < 0)
        complain(run, "%s", err.message);
    cJSON_ArrayForEach(line, odd)
        complain(run, "Skipped \"%s\" in ~/.config/berth/packages: put one name on each line.",
                 json_as_string(line));
}

static bool has_script(void)
{
    AUTO_FREE char *path = ledger_config_path(SCRIPT_NAME);

    return lstat(path, &(struct stat){0}) == 0;
}

/* file_write makes no file executable unless asked, and this one need not be. */
static int run_script(struct run *run, struct error *err)
{
    AUTO_FREE char *path = ledger_config_path(SCRIPT_NAME);
    const char *shell = environment_shell();
    const char *const *argv =
        access(path, X_OK) == 0 ? ARGV(shell, "-c", "exec \"$0\"", path) : ARGV(shell, path);

    int r = execute(run, (struct process_spec){.argv = argv}, err);
    if (r > 0)
        complain(run, "%s ended with status %d.", path, r);
    return MIN(r, 0);
}

static bool is_fresh(void)
{
    return access(DONE_PATH, F_OK) < 0;
}

static void mark_done(const cJSON *missing)
{
    AUTO_BUF struct buf text = BUF_LIMITED(PACKAGE_LIST_MAX);
    struct error ignored; /* then it runs again, which does no harm */

    if (fs_mkdirs(LEDGER_STATE_FOLDER, 0755, &ignored) < 0)
        return;
    if (!missing)
        mknod(DONE_PATH, S_IFREG | 0644, 0);
    else if (package_list_edit(&text, SLICE_NONE, missing, NULL, &ignored) == 0)
        fs_replace(DONE_PATH, buf_slice(&text), 0644, &ignored);
}

static int restore(struct job *job, UNUSED void *unused, struct error *err)
{
    struct run run = {.job = job};
    const cJSON *package;

    read_wanted(&run);
    AUTO_JSON cJSON *missing = run.missing;
    ledger_hold(true);
    int r = take_stock(&run, err) ?: install_missing(&run, err);

    /* The script may add the very source that a package comes from. */
    if (r == 0 && is_fresh() && has_script())
        r = run_script(&run, err) ?: take_stock(&run, err) ?: install_missing(&run, err);
    ledger_hold(false);
    if (r < 0)
        return r;

    cJSON_ArrayForEach(package, missing)
        complain(&run,
                 "Could not install %s, which stays in ~/.config/berth/packages. If it needs a "
                 "source of its own, add that in ~/.config/berth/" SCRIPT_NAME ".",
                 package->string);
    mark_done(missing);
    return run.failed;
}

/*
 * Git refuses a repository in another user's folder, and a bind-mounted /workspace belongs to
 * whoever runs the controller. Unlike a variable, this also reaches sudo and local clones.
 */
static void let_git_trust_folders(void)
{
    static const char trust[] = "\n[safe]\n\tdirectory = *\n";
    AUTO_CLOSE int fd = open(GIT_CONFIG_PATH, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    AUTO_BUF struct buf text = BUF_LIMITED(GIT_CONFIG_MAX);

    if (fd >= 0 && fd_read_all(fd, &text) == 0 && !strstr(buf_string(&text) ?: "", trust))
        fd_write_all(fd, slice_of(trust));
}

static bool has_work(void)
{
    AUTO_JSON cJSON *packages = NULL, *odd = cJSON_CreateArray();

    return ledger_read(&packages, odd, IGNORE_ERROR) < 0 || packages->child || odd->child ||
           has_script();
}

/* A workspace has more than one system if its profile changes, and each lacks what the other got.
 */
static bool lacks_packages(void)
{
    AUTO_JSON cJSON *wanted = NULL, *present = NULL, *hopeless = NULL;
    AUTO_BUF struct buf text = BUF_LIMITED(PACKAGE_LIST_MAX);
    const cJSON *package;
    struct error ignored;

    if (ledger_read(&wanted, NULL, &ignored) < 0 || !wanted->child ||
        dpkg_read_manual(&present, &ignored) < 0 ||
        fs_read_optional(DONE_PATH, &text, &ignored) < 0 ||
        package_list_parse(buf_slice(&text), &hopeless, NULL, &ignored) < 0)
        return false;
    cJSON_ArrayForEach(package, wanted)
        if (!json_get(present, package->string) && !json_get(hopeless, package->string))
            return true;
    return false;
}

void provision_start(void)
{
    /* A hardened workstation cannot change its system, so there is nothing to put back. */
    if (geteuid() != 0)
        return;
    ledger_start();
    if (!is_fresh()) {
        if (lacks_packages())
            setup =
                job_start_task("install the added packages that this system lacks", restore, NULL);
        return;
    }
    let_git_trust_folders();
    if (has_work())
        setup = job_start_task("reinstall added packages, run ~/.config/berth/" SCRIPT_NAME,
                               restore, NULL);
    else
        mark_done(NULL);
}

void provision_describe(cJSON *status)
{
    AUTO_JSON cJSON *entry = setup ? report_state(setup) : cJSON_CreateObject();

    if (setup && setup->running)
        report_add_note(entry, "Packages and setup.sh are being put back; job_wait follows that.");
    else if (setup && setup->exit_code != 0)
        report_add_note(entry, "Not all was put back; job_wait says what is missing.");
    if (ledger_problem())
        report_add_note(entry, "Added packages are not being recorded: %s", ledger_problem());
    if (entry->child)
        json_set(status, "setup", TAKE_PTR(entry));
}

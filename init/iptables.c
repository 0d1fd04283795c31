#include "init/iptables.h"

#include "init/process.h"
#include "lib/base/fs.h"
#include "lib/protocol/control.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#define CHOSEN_FOLDER CONTROL_RUN_FOLDER "/iptables"
#define PROGRAM_NAME_MAX 32
#define EXIT_UNPRIVILEGED 2

/*
 * Listing proves little, so this adds a rule that needs what Docker's rules need. It does so in a
 * network namespace that ends with it. Returns 0, -EPERM if there can be none, or -ENOTSUP.
 */
static int probe(const char *variant)
{
    char program[PROGRAM_NAME_MAX];
    int status;

    snprintf(program, sizeof(program), "iptables%s", variant);
    const char *const argv[] = {program,       "--wait",     "-t",       "nat",        "-A",
                                "POSTROUTING", "-m",         "addrtype", "--dst-type", "LOCAL",
                                "-j",          "MASQUERADE", NULL};
    pid_t pid = fork();
    if (pid == 0)
        _exit(unshare(CLONE_NEWNET) < 0 ? EXIT_UNPRIVILEGED : !process_succeeds(argv));
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -ENOTSUP;
    if (status == W_EXITCODE(EXIT_UNPRIVILEGED, 0))
        return -EPERM;
    return status == 0 ? 0 : -ENOTSUP;
}

static int put_on_path(const char *variant, struct error *err)
{
    static const char *const families[] = {"iptables", "ip6tables"};
    static const char *const verbs[] = {"", "-save", "-restore"};
    char name[PROGRAM_NAME_MAX], target[PATH_MAX], link[PATH_MAX];
    AUTO_BUF struct buf path = {0};

    int r = fs_mkdirs(CHOSEN_FOLDER, 0755, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(verbs); j++) {
            snprintf(name, sizeof(name), "%s%s%s", families[i], variant, verbs[j]);
            snprintf(link, sizeof(link), CHOSEN_FOLDER "/%s%s", families[i], verbs[j]);
            unlink(link);
            if (process_find_program(name, target) && symlink(target, link) < 0)
                return error_errno(err, "cannot make %s", link);
        }
    }
    if (buf_printf(&path, CHOSEN_FOLDER ":%s", getenv("PATH")) < 0 ||
        setenv("PATH", buf_string(&path), true) < 0)
        return error_errno(err, "cannot set PATH");
    return 0;
}

static bool has_legacy_tables(void)
{
    AUTO_BUF struct buf names = BUF_LIMITED(KIB);

    return fs_read("/proc/net/ip_tables_names", &names, IGNORE_ERROR) == 0 && names.len > 0;
}

int iptables_choose(struct error *err)
{
    /* If the outer engine has put legacy rules in this namespace, ours had better join them. */
    bool legacy_first = has_legacy_tables();
    const char *const variants[] = {legacy_first ? "-legacy" : "-nft",
                                    legacy_first ? "-nft" : "-legacy", ""};
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
        int r = probe(variants[i]);

        if (r == 0)
            return put_on_path(variants[i], err);
        if (r == -EPERM)
            return error_set(err, r,
                             "this container is not privileged; start it with --privileged");
    }
    if (!process_find_program("iptables", path))
        return error_set(err, ENOENT, "iptables is not installed; install it");
    return error_set(err, ENOTSUP,
                     "neither iptables-nft nor iptables-legacy works with the host's kernel; on "
                     "the host, run `modprobe -a nf_tables nft_compat nft_chain_nat`");
}

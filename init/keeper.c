#include "init/keeper.h"

#include "init/iptables.h"
#include "init/machine.h"
#include "init/network.h"
#include "init/process.h"
#include "lib/base/fs.h"
#include "lib/linux/cgroup.h"
#include "lib/protocol/control.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>

#define KEEPER_GROUP CGROUP_DOCKER "/daemon"
#define LOCK_FILE CONTROL_DOCKER_DATA "/berth.lock"
#define CHECK_NICENESS 10
#define FACTS_MAX 8

/* A pid in one of these may by now be another process's, and dockerd would wait for it. */
static const char *const pid_files[] = {
    "/var/run/docker.pid",
    "/var/run/docker/containerd/containerd.pid",
};

/* Two daemons on one data folder, as from two workstations that mount it, would wreck it. */
static int lock_data(struct error *err)
{
    int r = fs_mkdirs(CONTROL_DOCKER_DATA, 0710, err);
    if (r < 0)
        return r;

    AUTO_CLOSE int fd = open(LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot open " LOCK_FILE);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, EBUSY,
                         "another workstation's Docker is using " CONTROL_DOCKER_DATA
                         "; stop that workstation first");
    return TAKE_FD(fd);
}

/* The keeper's command line, which is never freed: this process execs or exits. */
struct facts {
    const char *argv[FACTS_MAX + 1];
    size_t count;
};

static void add_fact(struct facts *facts, const char *name, const char *value)
{
    char *fact;

    if (facts->count < FACTS_MAX && asprintf(&fact, "%s=%s", name, value) >= 0)
        facts->argv[facts->count++] = fact;
}

static void add_network_facts(struct facts *facts)
{
    struct network_survey survey;
    char text[INET_ADDRSTRLEN];

    network_survey(&survey);
    snprintf(text, sizeof(text), "%u", survey.mtu);
    if (survey.mtu)
        add_fact(facts, "mtu", text);
    if (survey.free_block.s_addr && inet_ntop(AF_INET, &survey.free_block, text, sizeof(text)))
        add_fact(facts, "block", text);
}

static void __attribute__((noreturn)) become_keeper(int listener, int report, bool only_check)
{
    struct facts facts = {{process_agent_path(), KEEPER_VERB}, 2};
    char parent[2 * CGROUP_PATH_MAX];
    struct error err;

    process_detach();
    int lock = lock_data(&err);
    if (lock < 0) {
        fd_write_all(report, slice_of(err.message));
        _exit(EXIT_FAILURE);
    }
    snprintf(parent, sizeof(parent), "%s/" CGROUP_DOCKER, cgroup_root_path());
    if (cgroup_find(&err) == 0)
        add_fact(&facts, "cgroup", parent);
    process_pass((int[]){listener, report, lock}, 3);

    if (only_check) {
        setpriority(PRIO_PROCESS, 0, CHECK_NICENESS);
        add_fact(&facts, "check", "only");
    } else {
        for (size_t i = 0; i < ARRAY_SIZE(pid_files); i++)
            unlink(pid_files[i]);
        add_network_facts(&facts);
        if (machine_is_inside())
            add_fact(&facts, "boundary", "yes");
    }
    if (iptables_choose(&err) < 0)
        add_fact(&facts, "no-iptables", err.message);
    process_exec(facts.argv);
}

pid_t keeper_fork(int listener, int report, bool only_check)
{
    pid_t pid = process_fork(cgroup_make(KEEPER_GROUP, IGNORE_ERROR) == 0 ? KEEPER_GROUP : NULL);
    if (pid == 0)
        become_keeper(listener, report, only_check);
    return pid;
}

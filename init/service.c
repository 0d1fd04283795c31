#include "init/service.h"

#include "init/process.h"
#include "init/unit.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/linux/cgroup.h"

#include <fcntl.h>
#include <stdio.h>

#define STOP_GRACE_MS 10000
#define BACKOFF_MAX_MS 30000
#define RECIPE_MAX (4 * MIB)

/* The strings of a recipe, in order. The environment is all the rest. */
enum {
    RECIPE_FOLDER,
    RECIPE_SHELL,
    RECIPE_COMMAND,
    RECIPE_ENVIRONMENT
};

struct service {
    struct unit unit;
    char name[CONTROL_NAME_MAX];

    /* The suffix keeps a name such as "tasks" apart from the kernel's files. */
    char group[sizeof(CGROUP_SERVICES "/.service") + CONTROL_NAME_MAX];
    enum control_restart restart;
    uint32_t rank, restarts;
    int recipe, log[2];
    bool is_news, log_is_news;
    LIST_ENTRY(service) link;
};

static LIST_HEAD(, service) services;
static size_t service_count;
static bool winding_down;

static struct service *service_of(struct unit *unit)
{
    return CONTAINER_OF(unit, struct service, unit);
}

static struct service *find(const char *name)
{
    struct service *service;

    LIST_FOREACH(service, &services, link)
        if (streq(service->name, name))
            break;
    return service;
}

/* Runs in the child, so that init never holds a recipe in memory and nothing need be freed. */
static char **read_recipe(int fd)
{
    struct buf text = BUF_LIMITED(RECIPE_MAX);
    size_t count = 0;

    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, &text) < 0)
        return NULL;
    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] == '\0';

    char **strings = count < RECIPE_ENVIRONMENT ? NULL : calloc(count + 1, sizeof(char *));
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = i ? strchr(strings[i - 1], '\0') + 1 : text.data;
    return strings;
}

static void __attribute__((noreturn)) become_service(const struct service *service)
{
    process_detach();
    dup2(service->log[1], STDOUT_FILENO);
    dup2(service->log[1], STDERR_FILENO);

    char **recipe = read_recipe(service->recipe);
    if (!recipe) {
        log_line("cannot read what the agent sent for this service");
    } else if (chdir(recipe[RECIPE_FOLDER]) < 0) {
        log_line("cannot enter the folder %s: %s", recipe[RECIPE_FOLDER], strerror(errno));
    } else {
        process_pass(NULL, 0);
        environ = recipe + RECIPE_ENVIRONMENT;
        process_exec((const char *[]){recipe[RECIPE_SHELL], "-c", recipe[RECIPE_COMMAND], NULL});
    }
    _exit(EXIT_FAILURE);
}

static pid_t start(struct unit *unit)
{
    struct service *service = service_of(unit);

    service->is_news = true;
    pid_t pid =
        process_fork(cgroup_make(service->group, IGNORE_ERROR) == 0 ? service->group : NULL);
    if (pid == 0)
        become_service(service);
    return pid;
}

static int signal_others(struct unit *unit, int signal)
{
    int count = cgroup_signal(service_of(unit)->group, signal);

    return count >= 0 ? count : unit_signal_group(unit, signal);
}

static void ended(struct unit *unit)
{
    struct service *service = service_of(unit);
    bool due = service->restart == CONTROL_RESTART_ALWAYS ||
               (service->restart == CONTROL_RESTART_ON_FAILURE && unit->wait_status != 0);

    if (cgroup_remove(service->group) == -EBUSY)
        cgroup_write(CGROUP_PIDS, service->group, "pids.max", "max");
    service->is_news = true;
    if (due && !unit->stop_wanted && !winding_down) {
        service->restarts++;
        unit_restart(unit);
    } else {
        fd_close(&service->recipe);
        fd_close(&service->log[1]);
    }
}

static const struct unit_type service_type = {
    .start = start,
    .signal_others = signal_others,
    .ended = ended,
    .backoff_max_ms = BACKOFF_MAX_MS,
    .may_daemonize = true,
};

int service_forget(const char *name, struct error *err)
{
    struct service *service = find(name);

    if (!service)
        return 0;
    if (service->unit.phase != UNIT_DOWN)
        return error_set(err, EBUSY, "the service %s is still running", name);
    LIST_REMOVE(service, link);
    service_count--;
    fd_close(&service->log[0]);
    free(service);
    return 0;
}

int service_start(const struct control_message *request, int *recipe, struct error *err)
{
    if (winding_down)
        return error_set(err, ESHUTDOWN, "the workstation is shutting down");
    if (!control_name_is_valid(request->name) || *recipe < 0)
        return error_set(err, EINVAL, "a service needs a valid name and a command");
    int r = service_forget(request->name, err);
    if (r < 0)
        return r;
    if (service_count == CONTROL_SERVICES_MAX)
        return error_set(err, ENOSPC, "there are %zu services already; remove one", service_count);

    AUTO_FREE struct service *service = calloc(1, sizeof(*service));
    if (!service || pipe2(service->log, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start the service %s", request->name);
    memcpy(service->name, request->name, sizeof(service->name));
    snprintf(service->group, sizeof(service->group), CGROUP_SERVICES "/%s.service", request->name);
    service->unit.type = &service_type;
    service->restart = request->restart;
    service->rank = request->rank;
    service->recipe = TAKE_FD(*recipe);
    service->log_is_news = true;
    LIST_INSERT_HEAD(&services, service, link);
    service_count++;
    unit_start(&TAKE_PTR(service)->unit);
    return 0;
}

static void stop(struct service *service)
{
    if (service->unit.phase == UNIT_DOWN || service->unit.stop_wanted)
        return;
    service->is_news = true;
    unit_stop(&service->unit, STOP_GRACE_MS);
}

void service_stop(const char *name)
{
    struct service *service = find(name);

    if (service)
        stop(service);
}

bool service_wind_down(void)
{
    struct service *service;
    int64_t highest = -1;

    winding_down = true;
    LIST_FOREACH(service, &services, link) {
        if (service->unit.phase == UNIT_WAITING)
            stop(service);
        if (service->unit.phase != UNIT_DOWN)
            highest = MAX(highest, service->rank);
    }
    LIST_FOREACH(service, &services, link)
        if (service->rank == highest)
            stop(service);
    return highest < 0;
}

static enum control_state state_of(const struct unit *unit)
{
    if (unit->phase == UNIT_WAITING)
        return CONTROL_RESTARTING;
    if (unit->phase != UNIT_DOWN)
        return unit->stop_wanted ? CONTROL_STOPPING : CONTROL_RUNNING;
    if (unit->stop_wanted)
        return CONTROL_STOPPED;
    return unit->wait_status == 0 ? CONTROL_EXITED : CONTROL_FAILED;
}

int service_report(int socket)
{
    struct service *service;

    LIST_FOREACH(service, &services, link) {
        if (!service->is_news)
            continue;
        struct control_message message = control_message(CONTROL_SERVICE, service->name, NULL);
        message.state = state_of(&service->unit);
        message.restart = service->restart;
        message.rank = service->rank;
        message.restarts = service->restarts;
        message.pid = service->unit.pid;
        message.wait_status = service->unit.wait_status;

        int r = control_send(socket, &message, service->log_is_news ? service->log[0] : -1);
        if (r < 0)
            return r;
        service->is_news = service->log_is_news = false;
    }
    return 0;
}

void service_report_again(void)
{
    struct service *service;

    LIST_FOREACH(service, &services, link)
        service->is_news = service->log_is_news = true;
}

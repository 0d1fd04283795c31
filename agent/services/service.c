#include "agent/services/service.h"

#include "agent/exec/environment.h"
#include "agent/services/store.h"
#include "agent/system/init_link.h"
#include "agent/system/placeholders.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"

#include <signal.h>
#include <sys/wait.h>

/* `after` is an order and not a need: past either of these, a service starts regardless. */
#define EARLIER_WAIT_MS 120000
#define EARLIER_RESTARTS_MAX 3

struct service_list services;
static struct waitq changed;
static bool booted;

struct service *service_find(const char *name)
{
    struct service *service;

    LIST_FOREACH(service, &services, link)
        if (streq(service->name, name))
            break;
    return service;
}

static struct service *find_or_add(const char *name)
{
    struct service *service = service_find(name);

    if (!service) {
        service = NEW(struct service);
        service->name = xstrdup(name);
        LIST_INSERT_HEAD(&services, service, link);
    }
    return service;
}

bool service_is_active(const struct service *service)
{
    return service->launching || control_state_is_active(service->state);
}

bool service_is_ready(const struct service *service)
{
    if (service->launching || service->state != CONTROL_RUNNING)
        return false;
    return !service->job->port_watch.port ||
           port_watch_state(&service->job->port_watch) == PORT_OPEN;
}

/* Takes `text`, and puts it in the log as a line of Berth's own. */
static void remark(struct service *service, char *text)
{
    AUTO_FREE char *line = xasprintf("[berth: %s]\n", text);

    free(text);
    job_drain(service->job);
    job_append(service->job, JOB_STDOUT, slice_of(line));
}

static void stop_in_background(void *service)
{
    service_stop(service, false, IGNORE_ERROR);
}

static void on_job_signal(struct job *job, int signal)
{
    struct service *service = service_find(job->name);

    if (signal == JOB_STOP || signal == SIGKILL)
        fiber_start(NULL, stop_in_background, service);
    if (signal != JOB_STOP && service->pid > 0)
        kill(-service->pid, signal);
}

static void open_job(struct service *service)
{
    job_unref(service->job);
    service->job =
        job_open(JOB_SERVICE, service->definition ? service->definition->command : service->name);
    service->job->stop = on_job_signal;
    service->job->name = xstrdup(service->name);
    service->job->port_watch.port = service->definition ? service->definition->ready_port : 0;
}

void service_observe(const struct control_message *report, int log)
{
    struct service *service = find_or_add(report->name);

    /* An earlier agent started this one. */
    if (!service->job) {
        store_load(service->name, &service->definition, IGNORE_ERROR);
        service->restarts = report->restarts;
        open_job(service);
    }
    if (log >= 0)
        job_feed(service->job, JOB_STDOUT, log);
    if (report->restarts > service->restarts)
        remark(service, xasprintf("%s %s; starting it again", service->name,
                                  control_describe_end(report->wait_status)));

    service->state = report->state;
    service->restarts = report->restarts;
    service->pid = report->pid;
    service->wait_status = report->wait_status;
    if (!control_state_is_active(service->state) && service->job->running)
        job_finish(service->job, report->wait_status,
                   service->state == CONTROL_STOPPED ? JOB_STOPPED : JOB_EXITED);
    fiber_wake(&changed);
}

int service_await_ready(const struct service *service, uint32_t max_restarts)
{
    uint32_t restarts_before = service->restarts;

    while (fiber_status() == 0 && service_is_active(service) && !service_is_ready(service) &&
           service->restarts < restarts_before + max_restarts) {
        SCOPED_TIMEOUT(service->state == CONTROL_RUNNING ? LISTENING_RECHECK_MS : -1);
        fiber_wait(&changed);
    }
    return fiber_status();
}

static void await_earlier(struct service *service)
{
    SCOPED_TIMEOUT(EARLIER_WAIT_MS);
    const cJSON *name;

    cJSON_ArrayForEach(name, service->definition->after) {
        const struct service *earlier = service_find(json_as_string(name));

        if (earlier && earlier->restarts < EARLIER_RESTARTS_MAX &&
            service_await_ready(earlier, EARLIER_RESTARTS_MAX) == -ECANCELED)
            return;
        if (!earlier || !(service_is_ready(earlier) || earlier->state == CONTROL_EXITED))
            remark(service, xasprintf("%s is not ready; starting %s all the same",
                                      json_as_string(name), service->name));
    }
}

/* Returns the file that goes with CONTROL_START. May wait for the environment. */
static int open_recipe(const struct definition *definition, struct error *err)
{
    AUTO_BUF struct buf recipe = {0};
    AUTO_FREE char **envp = NULL;
    char folder[PATH_MAX];

    int r = environment_folder(definition->cwd, getenv("HOME"), folder, err);
    if (r < 0 || (r = environment_build(ENVIRONMENT_UNATTENDED, definition->env, &envp, err)) < 0)
        return r;
    buf_add_string(&recipe, slice_of(folder));
    buf_add_string(&recipe, slice_of(environment_shell()));
    buf_add_string(&recipe, slice_of(definition->command));
    for (char **entry = envp; *entry; entry++)
        buf_add_string(&recipe, slice_of(*entry));

    r = fd_holding(buf_slice(&recipe));
    return r < 0 ? error_sys(err, r, "cannot pass the service to init") : r;
}

static int ask_init_to_start(struct service *service, struct error *err)
{
    struct control_message request = control_message(CONTROL_START, service->name, NULL);

    request.restart = service->definition->restart;
    request.rank = service->rank;
    AUTO_CLOSE int recipe = open_recipe(service->definition, err);
    if (recipe < 0)
        return recipe;
    if (fiber_status() < 0)
        return error_sys(err, fiber_status(), "not started");

    /* Whoever cancels this must then be able to see whether init has it. */
    SCOPED_SHIELD();
    return init_link_request(&request, recipe, err);
}

static void launch(void *argument)
{
    struct service *service = argument;
    struct error err;

    await_earlier(service);
    int r = ask_init_to_start(service, &err);
    if (r == -ECANCELED) {
        job_finish(service->job, W_EXITCODE(0, SIGTERM), JOB_STOPPED);
    } else if (r < 0) {
        service->problem = xstrdup(err.message);
        remark(service, xstrdup(err.message));
        job_finish(service->job, W_EXITCODE(EXIT_FAILURE, 0), JOB_EXITED);
    }
    service->launching = false;
    fiber_wake(&changed);
}

static int ask_init(enum control_kind kind, const struct service *service, struct error *err)
{
    struct control_message request = control_message(kind, service->name, NULL);

    return init_link_request(&request, -1, err);
}

/* With the service's lock held. */
static int end_run(struct service *service, struct error *err)
{
    fiber_group_stop(&service->launcher);
    int r = control_state_is_active(service->state) ? ask_init(CONTROL_STOP, service, err) : 0;

    while (r == 0 && control_state_is_active(service->state))
        if ((r = fiber_wait(&changed)) < 0)
            return error_sys(err, r, "the service %s is still stopping", service->name);
    return r;
}

static void reset(struct service *service)
{
    definition_free(TAKE_PTR(service->definition));
    job_unref(TAKE_PTR(service->job));
    free(TAKE_PTR(service->problem));
    service->state = CONTROL_IDLE;
    service->restarts = 0;
}

int service_start(const char *name, struct definition *given, struct error *err)
{
    AUTO_DEFINITION struct definition *definition = given;
    struct service *service = find_or_add(name);

    int rank = store_rank(name, definition, err);
    if (rank < 0)
        return rank;
    int r = fiber_lock(&service->lock);
    if (r < 0)
        return error_sys(err, r, "cannot start the service %s", name);
    AUTO(fiber_unlock) UNUSED struct fiber_lock *held = &service->lock;
    if ((r = end_run(service, err)) < 0)
        return r;

    reset(service);
    service->definition = TAKE_PTR(definition);
    service->rank = (uint32_t)rank;
    service->launching = true;
    open_job(service);
    port_watch_begin(&service->job->port_watch, service->definition->ready_port);
    fiber_start(&service->launcher, launch, service);
    return 0;
}

int service_stop(struct service *service, bool forget, struct error *err)
{
    int r = fiber_lock(&service->lock);
    if (r < 0)
        return error_sys(err, r, "cannot stop the service %s", service->name);
    AUTO(fiber_unlock) UNUSED struct fiber_lock *held = &service->lock;

    if ((r = end_run(service, err)) < 0 || !forget ||
        (r = ask_init(CONTROL_FORGET, service, err)) < 0)
        return r;
    reset(service);
    return 0;
}

/* Only the first of these starts waits, so each launcher finds the others already set going. */
static void start_stored(void)
{
    AUTO_JSON cJSON *names = store_list();
    struct error err;
    const cJSON *item;

    cJSON_ArrayForEach(item, names) {
        const char *name = json_as_string(item);
        struct definition *definition;

        if (service_find(name) || store_is_stopped(name))
            continue;
        placeholders_await();
        if (store_load(name, &definition, &err) < 0 || service_start(name, definition, &err) < 0)
            log_line("cannot start the service %s: %s", name, err.message);
    }
}

void service_boot(UNUSED void *unused)
{
    if (init_link_await(IGNORE_ERROR) == 0)
        start_stored();
    booted = true;
    fiber_wake(&changed);
}

int service_await_boot(struct error *err)
{
    int r = init_link_await(err);
    if (r < 0)
        return error_wrap(err, r,
                          "services need berth-init, so use workspace_exec with wait_seconds=0");

    while (r == 0 && !booted)
        r = fiber_wait(&changed);
    return r < 0 ? error_sys(err, r, "the services are still starting") : 0;
}

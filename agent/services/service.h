/*
 * User services, as the agent sees them. Init runs and restarts each one. This module starts them
 * in order, follows what init reports, and keeps each one's output as a job.
 *
 * A struct service lasts as long as the agent does. Everyone may read it.
 */
#pragma once

#include "agent/exec/job.h"
#include "agent/services/definition.h"

struct service {
    char *name;
    struct definition *definition; /* what it was last started with, or NULL */
    struct job *job;               /* the log since then, or NULL */
    char *problem;                 /* why it could not be started, or NULL */
    bool launching;                /* init has not been asked yet */
    uint32_t rank;

    /* From init. The state is CONTROL_IDLE while init does not know the service. */
    enum control_state state;
    uint32_t restarts;
    pid_t pid;
    int wait_status;

    struct fiber_group launcher;
    struct fiber_lock lock;
    LIST_ENTRY(service) link;
};

extern LIST_HEAD(service_list, service) services;

/* An init_link_observer. */
void service_observe(const struct control_message *report, int log);

/* A fiber: starts the stored services that init does not know and that nobody has stopped. */
void service_boot(void *unused);

/* Waits for that to have been set going. Fails where there is no init. */
int service_await_boot(struct error *err);

struct service *service_find(const char *name);

/* Whether it runs or is about to, and whether it also listens on its ready_port if it has one. */
bool service_is_active(const struct service *service);
bool service_is_ready(const struct service *service);

/*
 * Stops any earlier run, then starts the service in the background, as soon as those that it comes
 * after are ready. Takes `definition`.
 */
int service_start(const char *name, struct definition *definition, struct error *err);

/* Waits until it is ready, or has failed or been restarted `max_restarts` times. Bound the wait. */
int service_await_ready(const struct service *service, uint32_t max_restarts);

/* Returns when all of its processes have ended. With `forget`, nothing of it is left in memory. */
int service_stop(struct service *service, bool forget, struct error *err);

/*
 * What init and the agent say to each other. Both come from one bundle, so a message is a plain
 * struct, sent as one packet on a SOCK_SEQPACKET socket, with at most one descriptor.
 *
 * Init reports each part's state when it changes, and all of it to a new agent. It sends
 * CONTROL_DONE after that first full report, and after the reports that a request caused. The agent
 * has one request open at a time.
 */
#pragma once

#include "lib/base/util.h"

#define CONTROL_VERSION 1
#define CONTROL_NAME_MAX 64
#define CONTROL_TEXT_MAX 1024
#define CONTROL_SERVICES_MAX 64
#define CONTROL_DEGRADED_MAX 8

/* The environment variables that name the descriptors which init passes to the agent. */
#define CONTROL_FD_VARIABLE "BERTH_CONTROL_FD"
#define CONTROL_LISTEN_VARIABLE "BERTH_LISTEN_FD"

#define CONTROL_RUN_FOLDER "/run/berth"
#define CONTROL_AGENT_SOCKET CONTROL_RUN_FOLDER "/agent.sock"
#define CONTROL_DOCKER_SOCKET "/var/run/docker.sock"
#define CONTROL_DOCKER_DATA "/var/lib/docker"
#define CONTROL_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/*
 * Init runs `berth-agent keep-docker` with Docker's listening socket, a pipe, and a lock that it
 * only holds. Down the pipe goes KEEPER_READY once dockerd serves, with a note that ends in a NUL;
 * and why it ended once it has.
 */
#define KEEPER_VERB "keep-docker"
#define KEEPER_LISTEN_FD 3
#define KEEPER_REPORT_FD 4
#define KEEPER_READY "\n"

enum control_kind {
    /* From init. */
    CONTROL_DOCKER,   /* state, and why in text */
    CONTROL_SERVICE,  /* the first report of a run brings the reading end of its log */
    CONTROL_DEGRADED, /* name is missing, and text says why */
    CONTROL_ENDING,   /* the shutdown has begun */
    CONTROL_DONE,     /* text says why the request failed, or is empty */

    /*
     * From the agent. CONTROL_START brings a file of NUL-terminated strings: the working folder,
     * the shell, the command, and then the environment.
     */
    CONTROL_START,
    CONTROL_STOP,
    CONTROL_FORGET,
    CONTROL_KINDS
};

enum control_state {
    CONTROL_IDLE,
    CONTROL_ABSENT,
    CONTROL_STARTING,
    CONTROL_RUNNING,
    CONTROL_RESTARTING, /* waiting out its back-off */
    CONTROL_STOPPING,
    CONTROL_STOPPED,
    CONTROL_EXITED,
    CONTROL_FAILED,
    CONTROL_STATES
};

enum control_restart {
    CONTROL_RESTART_ON_FAILURE,
    CONTROL_RESTART_ALWAYS,
    CONTROL_RESTART_NEVER,
    CONTROL_RESTARTS
};

struct control_message {
    uint32_t version;
    uint32_t kind;
    uint32_t state;
    uint32_t restart;
    uint32_t rank;     /* at shutdown, services of a higher rank stop first */
    uint32_t restarts; /* since CONTROL_START */
    int32_t pid;
    int32_t wait_status; /* of the last run that ended */
    char name[CONTROL_NAME_MAX];
    char text[CONTROL_TEXT_MAX];
};

/* A message with nothing else set. A text that is too long is cut. */
struct control_message control_message(enum control_kind kind, const char *name, const char *text);

/* Neither blocks. They return 0, -EAGAIN, or -EPIPE once the peer is gone. `fd` may be -1. */
int control_send(int socket, const struct control_message *message, int fd);

/* Also -EBADMSG, for a packet that it dropped. The caller owns *fd, which is -1 if none came. */
int control_receive(int socket, struct control_message *message, int *fd);

const char *control_state_name(enum control_state state);

/* Whether a service in this state has a process, or will have one again unasked. */
bool control_state_is_active(enum control_state state);

/* "exited with status 1" or "was killed by SIGKILL", in a buffer that the next call reuses. */
const char *control_describe_end(int wait_status);

/* Lower-case letters, digits, '.', '_' and '-', beginning with a letter or a digit. */
bool control_name_is_valid(const char *name);

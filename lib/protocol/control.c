#include "lib/protocol/control.h"

#include "lib/base/utf8.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

union one_descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

struct control_message control_message(enum control_kind kind, const char *name, const char *text)
{
    struct control_message message = {.version = CONTROL_VERSION, .kind = kind};
    struct slice fitting = utf8_trim_end(slice_head(slice_of(text), CONTROL_TEXT_MAX - 1));

    snprintf(message.name, sizeof(message.name), "%s", name ? name : "");
    if (fitting.len)
        memcpy(message.text, fitting.data, fitting.len);
    return message;
}

int control_send(int socket, const struct control_message *message, int fd)
{
    struct iovec bytes = {(void *)message, sizeof(*message)};
    struct msghdr packet = {.msg_iov = &bytes, .msg_iovlen = 1};
    union one_descriptor rights = {.space = {0}};

    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.space + CMSG_LEN(0), &fd, sizeof(fd));
        packet.msg_control = &rights;
        packet.msg_controllen = sizeof(rights);
    }
    if (sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EAGAIN ? -EAGAIN : -EPIPE;
}

static bool is_well_formed(const struct control_message *message)
{
    return message->version == CONTROL_VERSION && message->kind < CONTROL_KINDS &&
           message->state < CONTROL_STATES && message->restart < CONTROL_RESTARTS &&
           memchr(message->name, '\0', sizeof(message->name)) &&
           memchr(message->text, '\0', sizeof(message->text));
}

int control_receive(int socket, struct control_message *message, int *fd)
{
    union one_descriptor rights = {.space = {0}};
    struct iovec bytes = {message, sizeof(*message)};
    struct msghdr packet = {
        .msg_iov = &bytes,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof(int)), /* CMSG_SPACE's padding would admit a second */
    };
    AUTO_CLOSE int received = -1;

    ssize_t len = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (len <= 0)
        return len < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    if (rights.header.cmsg_type == SCM_RIGHTS && rights.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&received, rights.space + CMSG_LEN(0), sizeof(received));
    if (len != sizeof(*message) || !is_well_formed(message))
        return -EBADMSG;
    *fd = TAKE_FD(received);
    return 0;
}

const char *control_state_name(enum control_state state)
{
    static const char *const names[CONTROL_STATES] = {
        [CONTROL_IDLE] = "idle",
        [CONTROL_ABSENT] = "absent",
        [CONTROL_STARTING] = "starting",
        [CONTROL_RUNNING] = "running",
        [CONTROL_RESTARTING] = "restarting",
        [CONTROL_STOPPING] = "stopping",
        [CONTROL_STOPPED] = "stopped",
        [CONTROL_EXITED] = "exited",
        [CONTROL_FAILED] = "failed",
    };

    return names[state];
}

bool control_state_is_active(enum control_state state)
{
    return state >= CONTROL_STARTING && state <= CONTROL_STOPPING;
}

const char *control_describe_end(int wait_status)
{
    static char text[sizeof("was killed by signal -2147483648")];

    if (!WIFSIGNALED(wait_status))
        snprintf(text, sizeof(text), "exited with status %d", WEXITSTATUS(wait_status));
    else if (sigabbrev_np(WTERMSIG(wait_status)))
        snprintf(text, sizeof(text), "was killed by SIG%s", sigabbrev_np(WTERMSIG(wait_status)));
    else
        snprintf(text, sizeof(text), "was killed by signal %d", WTERMSIG(wait_status));
    return text;
}

bool control_name_is_valid(const char *name)
{
    size_t len = strlen(name);

    return len < CONTROL_NAME_MAX && strspn(name, LOWER_CASE_AND_DIGITS) > 0 &&
           strspn(name, LOWER_CASE_AND_DIGITS "._-") == len;
}

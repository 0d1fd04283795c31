#include "init/refusal.h"

#include "init/loop.h"
#include "lib/protocol/control.h"

#include <stdio.h>
#include <sys/socket.h>

/* When there are more, the oldest is dropped. So a silent client needs no timer. */
#define CLIENTS_MAX 16

/* Docker's clients show a plain-text body as it is, which spares init from writing JSON. */
#define REPLY_HEAD                                                                                 \
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain; charset=utf-8\r\n"              \
    "Connection: close\r\nContent-Length: %zu\r\n\r\n"

static struct client {
    struct watch watch;
    bool answered;
} clients[CLIENTS_MAX];
static size_t next_client;
static const char *current_reason;

/* Reads on after answering, since closing with unread bytes would reset the connection. */
static void on_readable(struct watch *watch)
{
    struct client *client = CONTAINER_OF(watch, struct client, watch);
    char bytes[sizeof(REPLY_HEAD) + 2 * CONTROL_TEXT_MAX];

    ssize_t len = read(watch->fd, bytes, sizeof(bytes));
    if (len == 0 || (len < 0 && errno != EAGAIN))
        loop_close(watch);
    if (len <= 0 || client->answered)
        return;

    bool wants_body = len < 4 || memcmp(bytes, "HEAD", 4) != 0;
    snprintf(bytes, sizeof(bytes), REPLY_HEAD "%s%s", strlen(current_reason) + 1,
             wants_body ? current_reason : "", wants_body ? "\n" : "");
    send(watch->fd, bytes, strlen(bytes), MSG_NOSIGNAL);
    shutdown(watch->fd, SHUT_WR);
    client->answered = true;
}

void refusal_accept(int listener, const char *reason)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;

    struct client *client = &clients[next_client++ % CLIENTS_MAX];
    for (size_t i = 0; i < CLIENTS_MAX && client->watch.events; i++)
        if (!clients[i].watch.events)
            client = &clients[i];
    if (client->watch.events)
        loop_close(&client->watch);
    *client = (struct client){.watch = {.fd = fd, .ready = on_readable}};
    current_reason = reason;
    loop_watch(&client->watch, POLLIN);
}

#include "agent/exec/refusals.h"

#include "agent/settings.h"
#include "lib/protocol/fence.h"

#include <fcntl.h>

#define MESSAGE_MAX 512

/* More than the socket holds. A flood must not keep the agent here. */
#define READS_MAX 1024

/* Programs try these unasked, and no rule of the owner's would lead anywhere. */
#define NOT_WORTH_TELLING "224.0.0.0/4,255.255.255.255,ff00::/8," FENCE_GATEWAY "," FENCE_GATEWAY6

static int source = -1, source_family;
static LIST_HEAD(, refusals) watchers;

void refusals_start(void)
{
    socklen_t size = sizeof(source_family);
    int64_t fd;

    if (slice_to_int(slice_of(getenv(FENCE_REFUSALS_VARIABLE)), 0, INT32_MAX, &fd) == 0 &&
        getsockopt((int)fd, SOL_SOCKET, SO_DOMAIN, &source_family, &size) == 0 &&
        fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0)
        source = (int)fd;
    unsetenv(FENCE_REFUSALS_VARIABLE);
}

static void add(struct refusals *refusals, const struct refusal *refusal)
{
    for (size_t i = 0; i < refusals->count; i++)
        if (refusals->first[i].port == refusal->port &&
            ip_range_holds(&refusals->first[i].address, &refusal->address))
            return;
    if (refusals->count < REFUSALS_SHOWN_MAX)
        refusals->first[refusals->count++] = *refusal;
    else
        refusals->has_more = true;
}

/* A socket fails once after its queue has overflowed, or its link has been down. */
static void read_queue(void)
{
    char bytes[MESSAGE_MAX];
    struct refusals *watcher;
    struct refusal refusal;

    for (int i = 0; source >= 0 && i < READS_MAX; i++) {
        ssize_t len = recv(source, bytes, sizeof(bytes), MSG_DONTWAIT);
        if (len < 0 && errno != ENOBUFS && errno != ENETDOWN)
            return;

        struct slice message = SLICE(bytes, (size_t)MAX(len, 0));
        if ((source_family == AF_PACKET ? refusal_from_answer(message, &refusal)
                                        : refusal_from_log(message, &refusal)) &&
            !ip_range_is_in(&refusal.address, NOT_WORTH_TELLING))
            LIST_FOREACH(watcher, &watchers, link)
                add(watcher, &refusal);
    }
}

void refusals_watch(struct refusals *refusals)
{
    read_queue();
    LIST_INSERT_HEAD(&watchers, refusals, link);
}

void refusals_unwatch(struct refusals *refusals)
{
    if (!refusals->link.le_prev)
        return;
    read_queue();
    LIST_REMOVE(refusals, link);
    refusals->link.le_prev = NULL;
}

/* `quote` keeps a shell from taking brackets for a pattern. */
static void list(const struct refusals *refusals, const char *separator, const char *quote,
                 struct buf *out)
{
    for (size_t i = 0; i < refusals->count; i++) {
        const struct refusal *refusal = &refusals->first[i];
        char address[IP_RANGE_TEXT_SIZE];

        ip_range_format(&refusal->address, address);
        buf_puts(out, i ? separator : "");
        if (!refusal->port)
            buf_puts(out, address);
        else if (refusal->address.family == AF_INET)
            buf_printf(out, "%s:%u", address, refusal->port);
        else
            buf_printf(out, "%s[%s]:%u%s", quote, address, refusal->port, quote);
    }
}

char *refusals_take(struct refusals *refusals)
{
    AUTO_BUF struct buf text = {0};

    if (refusals->link.le_prev)
        read_queue();
    if (!refusals->count)
        return NULL;
    buf_puts(&text, "Berth refused ");
    list(refusals, ", ", "", &text);
    buf_printf(&text, "%s: the host and local networks are closed. Only the owner can open them, ",
               refusals->has_more ? " and more" : "");
    if (*settings.workspace_name)
        buf_printf(&text, "with `berth network allow %s ", settings.workspace_name);
    else
        buf_puts(&text, "by adding to the setting BERTH_ALLOW `");
    list(refusals, *settings.workspace_name ? " " : ",", *settings.workspace_name ? "'" : "",
         &text);
    buf_puts(&text, "`.");
    refusals->count = 0;
    refusals->has_more = false;
    return xstrdup(buf_string(&text));
}

#include "agent/exec/refusals.h"

#include "agent/network/filter_port.h"
#include "agent/settings.h"
#include "lib/dns/name.h"
#include "lib/linux/refusal_packet.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

#include <fcntl.h>

#define MESSAGE_MAX 1024
#define SHOWN_MAX 3
#define TARGET_SIZE (DNS_NAME_SIZE + sizeof(":65535"))

/* More than the socket holds. A flood must not keep the agent here. */
#define READS_MAX 1024

/* Programs try these unasked, and no rule of the owner's would lead anywhere. */
#define NOT_WORTH_TELLING "224.0.0.0/4,255.255.255.255,ff00::/8," FENCE_GATEWAY "," FENCE_GATEWAY6

struct refused {
    char first[SHOWN_MAX][TARGET_SIZE]; /* as the owner would allow them */
    size_t count;
    bool has_more;
    char note[FILTER_NOTE_MAX + 1]; /* the first that came */
};

static int source = -1, source_family, filter = -1;
static bool has_allowlist;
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
    has_allowlist = streq(getenv(FENCE_NETWORK_VARIABLE), FENCE_ALLOWLIST);
    unsetenv(FENCE_NETWORK_VARIABLE);
    if (has_allowlist)
        refusals_hear_filter();
}

void refusals_hear_filter(void)
{
    if (filter < 0)
        filter = filter_port_bind(SOCK_DGRAM);
}

static void add(struct refused *refused, struct slice target)
{
    for (size_t i = 0; i < refused->count; i++)
        if (slice_is(target, refused->first[i]))
            return;
    if (refused->count == SHOWN_MAX)
        refused->has_more = true;
    else if (slice_copy(target, refused->first[refused->count], TARGET_SIZE))
        refused->count++;
}

static void tell_watchers(struct slice target, struct slice note)
{
    struct refusals *watcher;

    LIST_FOREACH(watcher, &watchers, link) {
        struct refused *refused = watcher->refused = watcher->refused ?: NEW(struct refused);

        if (target.len && slice_span(target, LOWER_CASE_AND_DIGITS "._-:[]") == target.len)
            add(refused, target);
        if (!*refused->note)
            slice_copy(slice_head(note, FILTER_NOTE_MAX), refused->note, sizeof(refused->note));
    }
}

void refusals_note(const char *note)
{
    tell_watchers(SLICE_NONE, slice_of(note));
}

static void take_from_kernel(struct slice message)
{
    char address[IP_RANGE_TEXT_SIZE];
    struct refusal refusal;

    if (!(source_family == AF_PACKET ? refusal_from_answer(message, &refusal)
                                     : refusal_from_log(message, &refusal)) ||
        ip_range_is_in(&refusal.address, NOT_WORTH_TELLING))
        return;
    if (ip_range_is_in(&refusal.address, FILTER_STAND_INS)) {
        if (!refusal.is_tcp)
            refusals_note("Berth refused UDP or ICMP to a name: it passes only TCP by name.");
        return;
    }
    ip_range_format(&refusal.address, address);
    AUTO_FREE char *target = !refusal.port ? xstrdup(address)
                             : refusal.address.family == AF_INET
                                 ? xasprintf("%s:%u", address, refusal.port)
                                 : xasprintf("[%s]:%u", address, refusal.port);
    tell_watchers(slice_of(target), SLICE_NONE);
}

void refusals_add_message(struct slice message)
{
    struct slice target = SLICE_NONE;

    slice_split(&message, '\n', &target);
    tell_watchers(target, message);
}

/* A socket fails once after its queue has overflowed, or its link has been down. */
static void read_socket(int fd, void (*take)(struct slice message))
{
    char bytes[MESSAGE_MAX];

    for (int i = 0; fd >= 0 && i < READS_MAX; i++) {
        ssize_t len = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
        if (len < 0 && errno != ENOBUFS && errno != ENETDOWN)
            return;
        take(SLICE(bytes, (size_t)MAX(len, 0)));
    }
}

void refusals_read(void)
{
    read_socket(filter, refusals_add_message);
    read_socket(source, take_from_kernel);
}

void refusals_watch(struct refusals *refusals)
{
    LIST_INSERT_HEAD(&watchers, refusals, link);
}

void refusals_unwatch(struct refusals *refusals)
{
    if (!refusals->link.le_prev)
        return;
    refusals_read();
    LIST_REMOVE(refusals, link);
    refusals->link.le_prev = NULL;
}

/* `quote` keeps a shell from taking brackets for a pattern. */
static void list(const struct refused *refused, const char *separator, const char *quote,
                 struct buf *out)
{
    for (size_t i = 0; i < refused->count; i++) {
        const char *around = *refused->first[i] == '[' ? quote : "";

        buf_printf(out, "%s%s%s%s", i ? separator : "", around, refused->first[i], around);
    }
}

static void describe_targets(const struct refused *refused, struct buf *text)
{
    buf_puts(text, "Berth refused ");
    list(refused, ", ", "", text);
    buf_printf(text, "%s: %s, ", refused->has_more ? " and more" : "",
               has_allowlist
                   ? "only what is on the allow-list is open. Only the owner can add to it"
                   : "the host and local networks are closed. Only the owner can open them");
    if (*settings.workspace_name)
        buf_printf(text, "with `berth network allow %s ", settings.workspace_name);
    else
        buf_puts(text, "by adding to the setting BERTH_ALLOW `");
    list(refused, *settings.workspace_name ? " " : ",", *settings.workspace_name ? "'" : "", text);
    buf_puts(text, "`.");
}

char *refusals_describe(const struct refusals *refusals)
{
    const struct refused *refused = refusals->refused;
    AUTO_BUF struct buf text = {0};

    if (refused && refused->count)
        describe_targets(refused, &text);
    if (refused && *refused->note)
        buf_printf(&text, "%s%s", text.len ? " " : "", refused->note);
    return text.len ? xstrdup(buf_string(&text)) : NULL;
}

char *refusals_take(struct refusals *refusals)
{
    if (refusals->link.le_prev)
        refusals_read();

    char *text = refusals_describe(refusals);
    free(TAKE_PTR(refusals->refused));
    return text;
}

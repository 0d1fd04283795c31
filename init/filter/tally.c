#include "init/filter/tally.h"

#include "init/filter/stand_ins.h"
#include "lib/linux/refusal_packet.h"
#include "lib/protocol/name_filter.h"

/* For each outcome, so that a flood of refusals cannot hide what was reached. */
#define PLACES_MAX 250
#define OTHER_PLACES "(others)"

#define LOGGED_MAX 512
#define LOG_READS_MAX 1024
#define NOT_WORTH_COUNTING "224.0.0.0/4,255.255.255.255,ff00::/8"

static const char *const outcome_names[OUTCOMES] = {"reached", "refused", "failed"};

static struct {
    struct entry {
        struct place place;
        int64_t count, last_ms;
    } * entries;
    size_t len;
} tallies[OUTCOMES];

static struct sockaddr_in agent;
static int kernel_log = -1;

void tally_count(enum outcome outcome, const struct place *place)
{
    struct entry *entries = tallies[outcome].entries;
    size_t len = tallies[outcome].len, i = 0;

    while (i < MIN(len, PLACES_MAX) &&
           (entries[i].place.port != place->port || !streq(entries[i].place.host, place->host)))
        i++;
    if (i == len) {
        entries = xreallocarray(entries, len + 1, sizeof(*entries));
        entries[i] =
            (struct entry){.place = i < PLACES_MAX ? *place : (struct place){OTHER_PLACES, 0}};
        tallies[outcome].entries = entries;
        tallies[outcome].len++;
    }
    entries[i].count++;
    entries[i].last_ms = wall_ms();
}

/* The socket fails once after its queue has overflowed. */
static void read_kernel_log(void)
{
    char message[LOGGED_MAX];
    struct refusal refusal;

    for (int i = 0; i < LOG_READS_MAX; i++) {
        ssize_t len = recv(kernel_log, message, sizeof(message), MSG_DONTWAIT);
        if (len < 0 && errno != ENOBUFS)
            return;
        if (len < 0 || !refusal_from_log(SLICE(message, (size_t)len), &refusal) ||
            ip_range_is_in(&refusal.address, NOT_WORTH_COUNTING))
            continue;

        struct place place = place_of_address(&refusal.address, refusal.port);
        if (stand_ins_name(&refusal.address))
            slice_copy(slice_of(stand_ins_name(&refusal.address)), place.host, sizeof(place.host));
        tally_count(OUTCOME_REFUSED, &place);
    }
}

static void follow_kernel_log(UNUSED void *unused)
{
    while (fiber_wait_readable(kernel_log) == 0)
        read_kernel_log();
}

void tally_watch_kernel(int log)
{
    static struct fiber_group follower;

    fiber_group_stop(&follower);
    fd_close(&kernel_log);
    kernel_log = log;
    fiber_start(&follower, follow_kernel_log, NULL);
}

void tally_take(struct buf *report)
{
    read_kernel_log();
    for (size_t outcome = 0; outcome < OUTCOMES; outcome++) {
        AUTO_FREE struct entry *entries = TAKE_PTR(tallies[outcome].entries);

        for (size_t i = 0; i < tallies[outcome].len; i++)
            buf_printf(report, "%s %s %u %lld %lld\n", outcome_names[outcome],
                       entries[i].place.host, entries[i].place.port, (long long)entries[i].count,
                       (long long)entries[i].last_ms);
        tallies[outcome].len = 0;
    }
}

void tally_set_agent(const struct sockaddr_in *address)
{
    agent = *address;
}

void tally_tell_agent(const char *to_allow, const char *note)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    AUTO_FREE char *text = xasprintf("%s\n%.*s", to_allow, FILTER_NOTE_MAX, note);

    sendto(fd, text, strlen(text), 0, (const struct sockaddr *)&agent, sizeof(agent));
}

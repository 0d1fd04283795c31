/*
 * berth-filter: passes a workstation's connections by name (lib/protocol/name_filter.h).
 *
 * It reads what the workstation sends, so it has no privilege, no key and no file but resolv.conf.
 * The fence judges its own connections too: at worst, it reaches what `network: bridge` does.
 */
#include "init/filter/listener.h"
#include "init/filter/revival.h"
#include "init/filter/rules.h"
#include "init/filter/stand_ins.h"
#include "init/filter/tally.h"
#include "lib/base/log.h"
#include "lib/io/net.h"
#include "lib/protocol/control.h"
#include "lib/protocol/name_filter.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/un.h>

#define EXIT_MISUSE 2
#define HELPERS_MAX 8
#define HELPER_TIMEOUT_MS 30000

static int control = -1;

/* A hardened workstation can dial the socket too, and is neither of these. */
static bool is_helper(int fd)
{
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           (peer.uid == 0 || peer.uid == FILTER_USER);
}

static bool take_rules(struct buf *words)
{
    revival_keep_rules(buf_slice(words));
    return rules_replace(words);
}

static void serve_helper(struct stream *accepted, UNUSED void *unused)
{
    int fd = stream_take_socket(accepted);
    AUTO_STREAM struct stream *helper = stream_from_socket(fd);
    AUTO_BUF struct buf words = BUF_LIMITED(REVIVAL_RULES_MAX), answer = {0};
    struct control_message message;
    AUTO_CLOSE int log = -1;
    SCOPED_TIMEOUT(HELPER_TIMEOUT_MS);

    if (!is_helper(fd) || fiber_wait_readable(fd) < 0 || control_receive(fd, &message, &log) < 0 ||
        stream_read_all(helper, &words) < 0)
        return;
    if (log >= 0)
        tally_watch_kernel(TAKE_FD(log));

    /* An empty word ends them, so that a helper that was killed part-way changes nothing. */
    bool is_report =
        slice_equal(buf_slice(&words), SLICE(FENCE_REPORT "\0", sizeof(FENCE_REPORT) + 1));
    if (words.len < 2 || words.data[words.len - 1] || words.data[words.len - 2])
        return;
    buf_truncate(&words, words.len - 1);
    if (is_report)
        tally_take(&answer);
    else if (!take_rules(&words))
        return;
    buf_puts(&answer, FILTER_DONE);
    listener_apply_rules();
    stream_write(helper, buf_slice(&answer));
}

static void serve_helpers(UNUSED void *unused)
{
    net_serve(control, HELPERS_MAX, serve_helper, NULL);
}

static int listen_for_rules(struct error *err)
{
    const struct sockaddr_un name = {AF_UNIX, FILTER_SOCKET};
    struct net_address address = {.len = sizeof(name)};

    memcpy(&address.storage, &name, sizeof(name));
    control = net_listen(&address);
    return control < 0 ? error_sys(err, control, "cannot listen for rules") : 0;
}

/* Until its first rules it passes nothing, whichever network the workspace has. */
static void close_all(void)
{
    AUTO_BUF struct buf words = {0};

    buf_add_string(&words, slice_of(FENCE_FILTER));
    buf_add_string(&words, slice_of(FENCE_ALLOWLIST));
    rules_replace(&words);
}

static void resume_rules(void)
{
    AUTO_BUF struct buf words = {0};

    buf_append(&words, revival_kept_rules());
    if (words.len)
        rules_replace(&words);
}

static int run(void *is_outside)
{
    const struct in_addr own = {inet_addr(is_outside ? FENCE_GATEWAY : "127.0.0.1")};
    const struct sockaddr_in agent = {
        .sin_family = AF_INET,
        .sin_port = htons(FILTER_AGENT_PORT),
        .sin_addr = {is_outside ? inet_addr(FENCE_INSIDE) : own.s_addr}};
    AUTO_GROUP struct fiber_group servers = {0};
    struct error err;

    close_all();
    resume_rules();
    stand_ins_prepare();
    tally_set_agent(&agent);
    int r = listener_start(&servers, own, &agent, &err);
    r = r ?: dns_relay_start(&servers, own, FILTER_DNS_PORT, stand_ins_judge, &err);
    if (r < 0) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    fiber_start(&servers, serve_helpers, NULL);
    return listener_await_retirement() < 0;
}

int main(int argc, char *argv[])
{
    bool is_outside = argc == 2 && streq(argv[1], FILTER_OUTSIDE);
    struct rlimit files;
    struct error err;

    if (getuid() != FILTER_USER || !(is_outside || (argc == 2 && streq(argv[1], FILTER_BESIDE)))) {
        log_line("this program is for Berth's controller to start");
        return EXIT_MISUSE;
    }
    clearenv();
    prctl(PR_SET_DUMPABLE, 0);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* The socket outlasts a death, so new rules wait for the next process and are never missed. */
    if (listen_for_rules(&err) < 0 || revival_begin(&err) < 0) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    return fiber_main(run, is_outside ? argv : NULL);
}

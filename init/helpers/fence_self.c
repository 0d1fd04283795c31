#include "init/helpers/fence_self.h"

#include "init/outer/fence.h"
#include "init/outer/netlink.h"
#include "init/outer/nft.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/control.h"
#include "lib/protocol/fence.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <sys/un.h>

#define LOOPBACK 1
#define LOGGED_BYTES 60 /* the headers of IPv6 and TCP */
#define RELEASE_TRIES 3000
#define RELEASE_PAUSE_US 10000

/* Fails with -EPERM or -EBUSY if init has such a socket from an earlier helper. */
static int open_log(void)
{
    struct nfgenmsg header = {.res_id = htons(FENCE_LOG_GROUP)};
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(LOGGED_BYTES),
                                          .copy_mode = NFULNL_COPY_PACKET};
    uint32_t at_once = htonl(1);

    netlink_begin(NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, BYTES_OF(header));
    netlink_put(NFULA_CFG_CMD, BYTES_OF(command));
    netlink_put(NFULA_CFG_MODE, BYTES_OF(mode));
    netlink_put(NFULA_CFG_QTHRESH, BYTES_OF(at_once));
    return netlink_send_and_keep(NETLINK_NETFILTER);
}

/* Init listens on when it has gone on, so a refusal means that it has not got that far. */
static int release_init(int log, struct error *err)
{
    const struct sockaddr_un address = {AF_UNIX, FENCE_SOCKET};
    const struct control_message message = control_message(CONTROL_DONE, NULL, NULL);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    for (int tries = 0; connect(fd, &address, sizeof(address)) < 0; usleep(RELEASE_PAUSE_US)) {
        if (errno == EAGAIN)
            return 0; /* the calls of earlier helpers fill its queue */
        if (errno != ECONNREFUSED || ++tries == RELEASE_TRIES)
            return error_errno(err, "the workstation's init does not wait for its fence");
    }
    int r = control_send(fd, &message, log);
    return r < 0 ? error_sys(err, r, "cannot tell init of its fence") : 0;
}

int fence_self(const char *user, char *const rules[], bool release, struct error *err)
{
    AUTO_CLOSE int log = release ? open_log() : -ENOENT;
    int64_t uid;

    if (slice_to_int(slice_of(user), 0, UINT32_MAX, &uid) < 0)
        return error_set(err, EINVAL, "the fence needs the number of the workstation's user");
    fence_begin(*rules ? RESOLVER_FILE : NULL, log >= 0 || log == -EPERM || log == -EBUSY);

    nft_hook("input", "filter", NF_INET_LOCAL_IN, NF_DROP);
    fence_accept_link("input", NFT_META_IIF, NFT_CMP_EQ, LOOPBACK);
    fence_accept_discovery("input");
    fence_accept_answers("input");

    nft_hook("output", "filter", NF_INET_LOCAL_OUT, NF_DROP);
    fence_accept_link("output", NFT_META_OIF, NFT_CMP_EQ, LOOPBACK);
    fence_accept_discovery("output");

    /* The engine's own name server asks others from in here, and does not say which. */
    nft_rule("output");
    nft_if_ports(RESOLVER_PORT, RESOLVER_PORT);
    nft_if_other_user((uint32_t)uid);
    nft_then(NF_ACCEPT, NULL);
    nft_rule("output");
    nft_then(NFT_GOTO, "out");
    return fence_commit(rules, err) ?: release ? release_init(log, err) : 0;
}

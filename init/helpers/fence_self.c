#include "init/helpers/fence_self.h"

#include "init/outer/divert.h"
#include "init/outer/fence.h"
#include "init/outer/nft.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/control.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

#include <sys/un.h>

#define ENGINE_RESOLVER "127.0.0.11"
#define FILTER_ZONE 1
#define RELEASE_TRIES 3000
#define RELEASE_PAUSE_US 10000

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

/*
 * The filter and the workstation ask one name server from one address. A query with the port of the
 * other's recent one would pass for the same connection, and go where that went.
 */
static void track_filter_apart(void)
{
    nft_hook("zones", "raw", NF_INET_LOCAL_OUT, NF_ACCEPT);
    nft_rule("zones");
    nft_if_user(NFT_CMP_EQ, FILTER_USER);
    nft_if_ports(RESOLVER_PORT, RESOLVER_PORT);
    nft_then_set_zone(FILTER_ZONE);
}

/* A diverted packet is still judged as if it left by its first link. */
static void divert_own(uint32_t uid)
{
    track_filter_apart();
    nft_hook("divert", "nat", NF_INET_LOCAL_OUT, NF_ACCEPT);
    nft_rule("divert");
    nft_if_user(NFT_CMP_NEQ, uid);
    nft_then(NF_ACCEPT, NULL);
    divert_queries(RESOLVER_FILE);
    nft_rule("output");
    nft_if_destination(FENCE_RANGE("127.0.0.1"));
    nft_then(NF_ACCEPT, NULL);
}

/* It listens on some other port than the one that it is asked on. */
static void close_engine_resolver(uint32_t uid)
{
    nft_rule("output");
    nft_if_destination(FENCE_RANGE(ENGINE_RESOLVER));
    nft_if_user(NFT_CMP_EQ, uid);
    nft_then(NFT_GOTO, "refuse");
}

int fence_self(const char *user, char *const rules[], bool release, struct error *err)
{
    bool has_allowlist = fence_rules_have(rules, FENCE_ALLOWLIST);
    int64_t uid;

    if (fence_rules_have(rules, FENCE_REPORT))
        return divert_tell_filter(rules, false, err);
    if (slice_to_int(slice_of(user), 0, UINT32_MAX, &uid) < 0 || uid == FILTER_USER)
        return error_set(err, EINVAL, "the fence needs the number of the workstation's user");

    /* Init has such a socket already if an earlier helper has run. */
    AUTO_CLOSE int log = release ? nft_open_log(FENCE_LOG_GROUP) : -ENOENT;
    fence_begin(*rules ? RESOLVER_FILE : NULL, log >= 0 || log == -EPERM || log == -EBUSY,
                has_allowlist);

    nft_hook("input", "filter", NF_INET_LOCAL_IN, NF_DROP);
    fence_accept_link("input", NFT_META_IIF, NFT_CMP_EQ, FENCE_LOOPBACK);
    fence_accept_discovery("input");
    fence_accept_answers("input");

    nft_hook("output", "filter", NF_INET_LOCAL_OUT, NF_DROP);
    if (has_allowlist)
        close_engine_resolver((uint32_t)uid);
    if (fence_rules_have(rules, FENCE_FILTER))
        divert_own((uint32_t)uid);
    fence_accept_link("output", NFT_META_OIF, NFT_CMP_EQ, FENCE_LOOPBACK);
    fence_accept_discovery("output");

    /* The engine's own name server asks others from in here, and does not say which. */
    nft_rule("output");
    nft_if_ports(RESOLVER_PORT, RESOLVER_PORT);
    nft_if_user(NFT_CMP_NEQ, (uint32_t)uid);
    nft_then(NF_ACCEPT, NULL);
    nft_rule("output");
    nft_then(NFT_GOTO, "out");
    int r = fence_commit(rules, err);
    return r < 0 || !release ? r : divert_tell_filter(rules, false, err) ?: release_init(log, err);
}

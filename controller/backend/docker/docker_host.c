#include "controller/backend/docker/docker_host.h"

#include "controller/backend/backend.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/fence_target.h"
#include "controller/base/background.h"
#include "controller/base/feature.h"
#include "lib/base/log.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>

#define FRESH_MS (60 * 1000)
#define RETRY_MS 5000
#define NOT_ROUTED "127.0.0.0/8,::1,fe80::/10"

DEFINE_AUTO(struct ifaddrs *, freeifaddrs)

static struct {
    struct fiber_lock asking;
    struct buf addresses;
    bool known, has_name;
    bool is_watched;  /* the kernel tells this process of each change */
    bool is_behind;   /* the last question failed, perhaps after a change */
    int64_t asked_at; /* by the wall clock, which runs on while a laptop sleeps */
} host;

static void add_name(cJSON *host_config)
{
    json_append_string(cJSON_AddArrayToObject(host_config, "ExtraHosts"),
                       FENCE_HOST_NAME ":host-gateway");
}

static int run_helper(bool with_name, struct buf *output, struct error *err)
{
    const char *const argv[] = {BUNDLE_AGENT, "addresses", FENCE_HOST_NAME};
    AUTO_JSON cJSON *command = cJSON_CreateStringArray(argv, with_name ? 3 : 2);
    AUTO_JSON cJSON *config = cJSON_CreateObject();

    json_set_string(config, "NetworkMode", "host");
    json_set_string(config, "UsernsMode", "host"); /* or userns-remap refuses that network */
    if (with_name)
        add_name(config);
    return docker_helper_run(command, config, output, err);
}

static void add_if_routed(struct buf *list, const struct ip_range *address)
{
    char text[IP_RANGE_TEXT_SIZE];

    if (!ip_range_is_in(address, NOT_ROUTED) && !ip_range_is_in(address, buf_string(list)))
        buf_printf(list, "%s%s", list->len ? "," : "", ip_range_format(address, text));
}

static bool add_own(struct buf *list)
{
    AUTO(freeifaddrs) struct ifaddrs *own = NULL;
    struct ip_range address;

    if (getifaddrs(&own) < 0)
        return false;
    for (const struct ifaddrs *each = own; each; each = each->ifa_next)
        if (ip_range_of(each->ifa_addr, NULL, &address))
            add_if_routed(list, &address);
    return true;
}

static bool is_on_host(void)
{
    struct engine_info engine;

    return engine_info(&engine, IGNORE_ERROR) == 0 && engine.is_beside;
}

/* Returns whether they have changed. */
static int ask(struct error *err)
{
    AUTO_BUF struct buf output = {0}, found = {0};
    struct ip_range address;
    struct slice line;

    /* An engine with no default bridge has no address to give that name. */
    host.asked_at = wall_ms();
    int r = run_helper(true, &output, err);
    bool has_name = r == 0 || !strstr(err->message, "host-gateway");
    if ((r = has_name ? r : run_helper(false, &output, err)) < 0)
        return error_wrap(err, r, "cannot learn the host's addresses, which the fence must close");

    for (struct slice rest = buf_slice(&output); slice_split(&rest, '\n', &line);)
        if (ip_range_parse(line, &address))
            add_if_routed(&found, &address);

    /* They do not show from an engine with a network of its own: a rootless one, or make up's. */
    if (is_on_host() && !add_own(&found))
        return error_errno(err, "cannot list the host's addresses, which the fence must close");

    bool changed = !slice_equal(buf_slice(&found), buf_slice(&host.addresses));
    buf_free(&host.addresses);
    host.addresses = TAKE_VALUE(found, (struct buf){0});
    host.has_name = has_name;
    host.known = true;
    return changed;
}

static int renew(void)
{
    struct error err;

    int changed = fiber_lock(&host.asking);
    if (changed < 0)
        return changed;
    changed = ask(&err);
    host.is_behind = changed < 0;
    fiber_unlock(&host.asking);
    if (changed < 0 && fiber_status() == 0)
        log_line("%s", err.message);
    if (changed > 0)
        FEATURES_TELL(host_changed);
    return MIN(changed, 0);
}

static void run_renew(UNUSED void *unused)
{
    renew();
}

static void renew_if_stale(void)
{
    if (!host.known || llabs(wall_ms() - host.asked_at) <= FRESH_MS)
        return;
    host.asked_at = wall_ms();
    background_start(run_renew, NULL);
}

/* Each container brings a link-local address, which is no reason to start another. */
static bool own_have_changed(struct buf *last)
{
    AUTO_BUF struct buf before = TAKE_VALUE(*last, (struct buf){0});

    return !add_own(last) || !slice_equal(buf_slice(last), buf_slice(&before));
}

/* The messages only wake it. The helper is asked too, since the engine may have another network. */
static void follow_changes(UNUSED void *unused)
{
    const struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                       .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    AUTO_BUF struct buf own = {0};
    char unread;

    host.is_watched = fd >= 0 && bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) == 0;
    own_have_changed(&own);
    while (host.is_watched && fiber_wait_readable(fd) == 0) {
        while (recv(fd, &unread, 1, 0) >= 0 || errno == ENOBUFS)
            continue;
        if (own_have_changed(&own) && renew() < 0 && fiber_sleep(RETRY_MS) == 0)
            renew();
    }
}

static void watch_if_local(void)
{
    if (!host.is_watched && is_on_host()) {
        host.is_watched = true;
        background_start(follow_changes, NULL);
    }
}

static int ensure_known(struct error *err)
{
    if (host.known)
        return 0;
    int r = fiber_lock(&host.asking);
    if (r < 0)
        return error_sys(err, r, "cannot learn the host's addresses");
    watch_if_local();
    r = host.known ? 0 : ask(err);
    fiber_unlock(&host.asking);
    return MIN(r, 0);
}

int docker_host_addresses(char **list, struct error *err)
{
    int r = ensure_known(err);
    if (r < 0)
        return r;

    renew_if_stale();
    *list = xstrdup(buf_string(&host.addresses));
    return 0;
}

void docker_host_note_use(void)
{
    if (!host.is_watched || host.is_behind)
        renew_if_stale();
}

int docker_host_name_it(cJSON *host_config, struct error *err)
{
    int r = ensure_known(err);

    if (r == 0 && host.has_name)
        add_name(host_config);
    return r;
}

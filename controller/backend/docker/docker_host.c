#include "controller/backend/docker/docker_host.h"

#include "controller/backend/backend.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/fence_target.h"
#include "controller/base/background.h"
#include "controller/base/feature.h"
#include "lib/base/log.h"

#define FRESH_MS (60 * 1000)
#define NOT_ROUTED "127.0.0.0/8,::1,fe80::/10"

static struct {
    struct fiber_lock asking;
    struct buf addresses;
    bool known, has_name;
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

/* Returns whether they have changed. */
static int ask(struct error *err)
{
    AUTO_BUF struct buf output = {0}, found = {0};
    char text[IP_RANGE_TEXT_SIZE];
    struct ip_range address;
    struct slice line;

    /* An engine with no default bridge has no address to give that name. */
    host.asked_at = wall_ms();
    int r = run_helper(true, &output, err);
    bool has_name = r == 0 || !strstr(err->message, "host-gateway");
    if ((r = has_name ? r : run_helper(false, &output, err)) < 0)
        return error_wrap(err, r, "cannot learn the host's addresses, which the fence must close");

    for (struct slice rest = buf_slice(&output); slice_split(&rest, '\n', &line);)
        if (ip_range_parse(line, &address) && !ip_range_is_in(&address, NOT_ROUTED) &&
            !ip_range_is_in(&address, buf_string(&found)))
            buf_printf(&found, "%s%s", found.len ? "," : "", ip_range_format(&address, text));

    bool changed = !slice_equal(buf_slice(&found), buf_slice(&host.addresses));
    buf_free(&host.addresses);
    host.addresses = TAKE_VALUE(found, (struct buf){0});
    host.has_name = has_name;
    host.known = true;
    return changed;
}

static void renew(UNUSED void *unused)
{
    struct error err;

    int changed = ask(&err);
    if (changed < 0 && fiber_status() == 0)
        log_line("%s", err.message);
    if (changed > 0)
        FEATURES_TELL(host_changed);
}

static int ensure_known(struct error *err)
{
    if (host.known)
        return 0;
    int r = fiber_lock(&host.asking);
    if (r < 0)
        return error_sys(err, r, "cannot learn the host's addresses");
    r = host.known ? 0 : ask(err);
    fiber_unlock(&host.asking);
    return MIN(r, 0);
}

int docker_host_addresses(char **list, struct error *err)
{
    int r = ensure_known(err);
    if (r < 0)
        return r;

    if (llabs(wall_ms() - host.asked_at) > FRESH_MS) {
        host.asked_at = wall_ms();
        background_start(renew, NULL);
    }
    *list = xstrdup(buf_string(&host.addresses));
    return 0;
}

int docker_host_name_it(cJSON *host_config, struct error *err)
{
    int r = ensure_known(err);

    if (r == 0 && host.has_name)
        add_name(host_config);
    return r;
}

/* /metrics, in Prometheus's text format. Counts begin anew with each controller. */
#include "controller/auth/access.h"
#include "controller/base/feature.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/serve/route.h"
#include "controller/workspace/workspace.h"
#include "lib/base/version.h"

#define SERIES_MAX 160 /* more than there are tools */
#define US_PER_SECOND 1e6

/* From a command's round trip to the longest wait that a call may ask for. */
static const double bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 45, 900};

static struct series {
    const char *tool;
    size_t calls, errors, within[ARRAY_SIZE(bounds)];
    double seconds;
} series[SERIES_MAX];

#define FOR_EACH_SERIES(each)                                                                      \
    for (struct series * (each) = series; (each) < series + SERIES_MAX && (each)->tool; (each)++)

static char *metrics_token;

static void count_call(const char *tool, bool failed, int64_t began_us)
{
    double seconds = (double)(now_us() - began_us) / US_PER_SECOND;
    struct series *own = series;

    while (own->tool && own->tool != tool && own < series + SERIES_MAX - 1)
        own++;
    own->tool = tool;
    own->calls++;
    own->errors += failed;
    own->seconds += seconds;
    for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
        own->within[i] += seconds <= bounds[i];
}

static void announce(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_calls(struct buf *out)
{
    announce(out, "berth_calls_total", "counter", "Tool calls that have ended.");
    FOR_EACH_SERIES(each)
        buf_printf(out, "berth_calls_total{tool=\"%s\"} %zu\n", each->tool, each->calls);
    announce(out, "berth_call_errors_total", "counter",
             "Calls that were refused or failed. A command's exit status is not an error.");
    FOR_EACH_SERIES(each)
        buf_printf(out, "berth_call_errors_total{tool=\"%s\"} %zu\n", each->tool, each->errors);
}

static void write_durations(struct buf *out)
{
    const char *name = "berth_call_duration_seconds";

    announce(out, name, "histogram", "From a call's arrival to its reply.");
    FOR_EACH_SERIES(each) {
        for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
            buf_printf(out, "%s_bucket{tool=\"%s\",le=\"%g\"} %zu\n", name, each->tool, bounds[i],
                       each->within[i]);
        buf_printf(out, "%s_bucket{tool=\"%s\",le=\"+Inf\"} %zu\n", name, each->tool, each->calls);
        buf_printf(out, "%s_sum{tool=\"%s\"} %.6f\n", name, each->tool, each->seconds);
        buf_printf(out, "%s_count{tool=\"%s\"} %zu\n", name, each->tool, each->calls);
    }
}

static void write_workstations(struct buf *out)
{
    size_t states[WORKSPACE_STATES] = {0}, connected = 0, sandboxes = 0;
    const struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry) {
        if (record_is_spare(&workspace->record))
            continue;
        if (workspace->record.kind == KIND_SANDBOX) {
            sandboxes++;
            continue;
        }
        states[workspace->record.state]++;
        connected += workspace->link.up;
    }
    announce(out, "berth_workstations", "gauge", "Workspaces, by their recorded state.");
    for (size_t i = 0; i < WORKSPACE_STATES; i++)
        buf_printf(out, "berth_workstations{state=\"%s\"} %zu\n", workspace_state_names[i],
                   states[i]);
    announce(out, "berth_workstations_connected", "gauge", "Those whose agent is connected.");
    buf_printf(out, "berth_workstations_connected %zu\n", connected);
    announce(out, "berth_sandboxes", "gauge", "Tasks under way, and scratch sandboxes.");
    buf_printf(out, "berth_sandboxes %zu\n", sandboxes);
}

static void answer(struct http_incoming *request)
{
    struct slice authorization = http_get_header(request, "Authorization");
    AUTO_BUF struct buf out = {0};

    if (!access_bears(authorization, access_token()) &&
        !(metrics_token && access_bears(authorization, metrics_token))) {
        http_add_header(request, "WWW-Authenticate", "Bearer");
        route_turn_away(request, MHD_HTTP_UNAUTHORIZED,
                        "send BERTH_METRICS_TOKEN or the token as \"Authorization: Bearer TOKEN\"");
        return;
    }
    announce(&out, "berth_build_info", "gauge", "The controller's version.");
    buf_puts(&out, "berth_build_info{version=\"" BERTH_VERSION "\"} 1\n");
    write_calls(&out);
    write_durations(&out);
    write_workstations(&out);
    http_reply(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", buf_slice(&out));
}

static int check_token(struct error *err)
{
    if (!metrics_token)
        return 0;
    mask_add_secret(metrics_token);
    return access_check_token(slice_of(metrics_token), "BERTH_METRICS_TOKEN",
                              "make one with `openssl rand -hex 24`", err);
}

/* clang-format off */
static const struct setting metrics_table[] = {
    {"BERTH_METRICS_TOKEN", SETTING_TEXT, &metrics_token,
     .help = "a second token, which opens only /metrics", .flags = SETTING_SECRET},
    {0},
};
/* clang-format on */

const struct feature metrics_feature = {
    .name = "metrics",
    .settings = metrics_table,
    .routes = ROUTES({"/metrics", "GET, HEAD", answer, .reach = ROUTE_ANY_HOST}),
    .start = check_token,
    .call_ended = count_call,
};

#include "controller/features/doctor/doctor.h"

#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "controller/serve/http_server.h"
#include "controller/workspace/status.h"
#include "lib/base/version.h"

#define NAMES_MAX 512

static void check_port(cJSON *findings)
{
    const char *host = settings.published_on ?: settings.host;

    if (settings_list_has("127.*,::1,localhost", host))
        found_ok(findings, "port", "serving HTTP on %s, port %u", host, http_server_port());
    else
        found_warning(findings, "port",
                      settings.published_on
                          ? "unset BERTH_PUBLISHED_ON, and put a tunnel or a TLS proxy in front"
                          : "unset BERTH_HOST, and put a tunnel or a TLS proxy in front",
                      "other machines can reach %s, port %u, and the token travels unencrypted",
                      host, http_server_port());
}

static void check_agents(cJSON *findings, const struct principal *principal)
{
    AUTO_BUF struct buf silent = BUF_LIMITED(NAMES_MAX), outdated = BUF_LIMITED(NAMES_MAX);
    AUTO_JSON cJSON *list = status_list(principal, false);
    const cJSON *entry;
    int running = 0;

    usage_add(list, false);
    cJSON_ArrayForEach(entry, list) {
        const char *name = json_get_string(entry, "name");
        const char *version = json_get_string(entry, "agentVersion");

        if (!streq(json_get_string(entry, "container_status"), "running"))
            continue;
        running++;
        if (!version)
            buf_printf(&silent, "%s%s", silent.len ? ", " : "", name);
        else if (!streq(version, BERTH_VERSION))
            buf_printf(&outdated, "%s%s (%s)", outdated.len ? ", " : "", name, version);
    }
    if (silent.len)
        found_failure(findings, "agents",
                      "run `berth workspace stop NAME`; the next call starts it afresh",
                      "no answer from %s", buf_string(&silent));
    if (outdated.len)
        found_warning(findings, "agents", "run `berth workspace upgrade`",
                      "not of version " BERTH_VERSION ": %s", buf_string(&outdated));
    if (!silent.len && !outdated.len)
        found_ok(findings, "agents", "%d running%s", running,
                 running ? ", of version " BERTH_VERSION : "");
}

/* Returns what a workstation would lack, or NULL. */
static const char *check_cluster(cJSON *findings)
{
    AUTO_BUF struct buf where = {0};
    struct error err;

    if (kubernetes_check(&where, &err) < 0) {
        found_error(findings, "cluster", "see that `kubectl get pods` works", &err);
        return "the cluster";
    }
    found_ok(findings, "cluster", "%s", buf_string(&where));
    return NULL;
}

static int run_doctor(struct call *call, UNUSED struct error *err)
{
    cJSON *findings = cJSON_CreateArray();

    call_set_result(call, findings);
    check_port(findings);
    FEATURES_TELL(check, findings);
    const char *lacking =
        streq(settings.backend, "docker") ? doctor_check_engine(findings) : check_cluster(findings);
    if (lacking) {
        found_skipped(findings, lacking);
        return 0;
    }
    check_agents(findings, principal_of(call->request));
    doctor_check_trial(findings, call->request);
    return 0;
}

static const struct tool admin_doctor_tool = {
    .name = "admin_doctor",
    .access = TOOL_FOR_OWNER,
    .run = run_doctor,
};

const struct feature doctor_feature = {
    .name = "doctor",
    .tools = TOOLS(&admin_doctor_tool),
    .verbs = CLI_VERBS(&doctor_verb),
};

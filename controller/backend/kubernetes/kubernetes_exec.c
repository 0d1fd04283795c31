/*
 * All that Berth runs in a workstation's pod. An exec arrives with the privilege of the pod's own
 * container, so where that runs berth-outer, it runs nothing else. The pod itself says which.
 */
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_fence.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/base/settings.h"
#include "lib/protocol/fence.h"

#define LAST_WORDS_TIMEOUT_MS 25000

struct exec {
    cJSON *pod, *words;
    const char **args;
};

static void exec_free(struct exec *exec)
{
    cJSON_Delete(exec->pod);
    cJSON_Delete(exec->words);
    free(exec->args);
}
#define AUTO_EXEC CLEANUP(exec_free)

/* With `fences`, berth-outer is given today's rules on the way in. */
static int exec_begin(struct exec *exec, const struct record *record, bool fences,
                      struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);
    const char *const start[] = {"exec", "--stdin", "--container", POD_CONTAINER, name, "--"};

    int r = pod_get_own(record, &exec->pod, err);
    const char *outer = pod_outer_program(exec->pod);
    exec->words = cJSON_CreateStringArray(start, ARRAY_SIZE(start));
    if (!outer)
        return r;

    fences = fences && record->network != NETWORK_NONE;
    json_append_string(exec->words, outer);
    json_append_string(exec->words, fences ? "fence" : "enter");
    if (fences) {
        r = kubernetes_fence_rules(record, exec->pod, exec->words, err);
        json_append_string(exec->words, "--");
    }
    return r;
}

/* kubectl's arguments. */
static const char *const *exec_args(struct exec *exec)
{
    const cJSON *word;
    size_t count = 0;

    exec->args = xcalloc((size_t)cJSON_GetArraySize(exec->words) + 1, sizeof(*exec->args));
    cJSON_ArrayForEach(word, exec->words)
        exec->args[count++] = word->valuestring;
    return exec->args;
}

/* The same, to run the agent with that one argument. */
static const char *const *exec_agent(struct exec *exec, const char *argument)
{
    json_append_string(exec->words, BUNDLE_AGENT);
    json_append_string(exec->words, argument);
    return exec_args(exec);
}

static int ask_version(const struct record *record, struct error *err)
{
    AUTO_EXEC struct exec exec = {0};

    return exec_begin(&exec, record, false, err)
               ?: kubectl_run(exec_agent(&exec, "--version"), NULL, NULL, err);
}

int kubernetes_connect(const struct record *record, struct stream **stream, struct error *err)
{
    AUTO_EXEC struct exec exec = {0};

    /* With an older role it can still be used, unless it would reach nothing. */
    int r = exec_begin(&exec, record, true, err);
    if (r == 0 && pod_container(exec.pod, "initContainers", POD_FENCE))
        r = kubernetes_fence_update(record, exec.pod, err);
    if (r == -EAGAIN && record->network != NETWORK_ALLOWLIST)
        r = 0;
    return r ?: kubectl_connect(exec_agent(&exec, "relay"), stream, err);
}

int kubernetes_set_fence(const struct record *record, struct error *err)
{
    AUTO_EXEC struct exec exec = {0};

    int r = exec_begin(&exec, record, true, err);
    if (r < 0 || !pod_outer_program(exec.pod))
        return r ?: kubernetes_fence_update(record, exec.pod, err);
    return kubectl_run(exec_agent(&exec, "--version"), NULL, NULL, err)
               ?: kubernetes_check_opening(err);
}

int kubernetes_take_network_log(const struct record *record, struct buf *report, struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get_own(record, &pod, err);
    const char *outer = pod_outer_program(pod), *filter = kubernetes_fence_filter(pod);
    if (r < 0 || (!outer && !filter))
        return r ?: error_set(err, ESRCH, "its name filter is not running");
    return kubectl_run(outer ? KUBECTL_ARGS("exec", "--container", POD_CONTAINER, name, "--", outer,
                                            "fence", FENCE_REPORT)
                             : KUBECTL_ARGS("exec", "--container", filter, name, "--", BUNDLE_OUTER,
                                            "fence-self", "0", FENCE_REPORT),
                       NULL, report, err);
}

/* `enter` waits for the boundary. If the pod ends instead, connecting will say why. */
int kubernetes_await_prepared(const struct record *record, const struct rpc_progress *progress,
                              struct error *err)
{
    AUTO_FREE char *doing = xasprintf("Preparing the image %s for its first use", record->image);
    int64_t deadline = now_ms() + settings.kube_start_timeout_ms;

    if (progress)
        progress->report(doing, progress->context);
    while (ask_version(record, err) == -ETIMEDOUT)
        if (now_ms() > deadline || fiber_status() < 0)
            return error_set(err, ETIMEDOUT,
                             "the image %s was not prepared in time; the owner can raise "
                             "BERTH_KUBE_START_TIMEOUT",
                             record->image);
    return 0;
}

/* The connection's own complaint has gone to the log, so a plainer exec is made to repeat it. */
void kubernetes_explain(const struct record *record, struct buf *out)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_BUF struct buf log = {0};
    SCOPED_TIMEOUT(LAST_WORDS_TIMEOUT_MS);
    struct error err;

    if (ask_version(record, &err) < 0) {
        buf_puts(out, err.message);
        if (record_has_outer(record)) /* how it ended tells whether it refused */
            pod_await_report(record->id);
    }
    kubectl_run(
        KUBECTL_ARGS("logs", "--tail=5", "--limit-bytes=1024", "--container", POD_CONTAINER, name),
        NULL, &log, &err);
    if (log.len) {
        buf_puts(out, out->len ? "; its log ends: " : "its log ends: ");
        buf_append(out, slice_trim(buf_slice(&log)));
    }
}

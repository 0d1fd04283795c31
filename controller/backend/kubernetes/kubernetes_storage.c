/* The claim that holds a workspace's folders and systems. These are as in struct backend. */
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/settings.h"

static int call_claim(const char *verb, const struct record *record, cJSON **claim,
                      struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_FREE char *path = xasprintf("persistentvolumeclaims/%s", name);

    return kubectl_call(verb, path, NULL, claim, err);
}

/* NULL if nothing is. */
static const char *what_is_wrong(const cJSON *claim)
{
    if (json_get(json_get(claim, "metadata"), "deletionTimestamp"))
        return ", but someone has deleted that, and it goes as soon as no pod uses it";
    if (streq(json_get_string(json_get(claim, "status"), "phase"), "Lost"))
        return ", but that has lost its volume";
    return claim ? NULL : "";
}

int kubernetes_storage_find(const struct record *record, struct buf *missing, struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_JSON cJSON *claim = NULL;

    int r = call_claim("get", record, &claim, err);
    if (r < 0 && r != -ENOENT)
        return r;
    const char *wrong = what_is_wrong(claim);
    if (wrong)
        buf_printf(missing,
                   "/workspace, /home/agent and /var/lib/docker should be in the claim %s of the "
                   "namespace %s%s",
                   name, settings.kube_namespace, wrong);
    return 0;
}

/* It looks before it asks, since a full quota refuses even a claim whose name is taken. */
int kubernetes_storage_make(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *claim = kubernetes_spec_claim(record);

    int r = call_claim("get", record, NULL, err);
    return r == -ENOENT ? kubectl_call("create", "persistentvolumeclaims", claim, NULL, err) : r;
}

static int end_any_pod(const char *id, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get(id, &pod, err) ?: pod_end(pod, err);
    return r == -ENOENT ? 0 : r;
}

static int run_chore(const char *id, const cJSON *pod, struct error *err)
{
    int r = kubectl_call("create", "pods", pod, NULL, err) ?: pod_await_success(id, err);

    SCOPED_SHIELD();
    end_any_pod(id, IGNORE_ERROR); /* if that fails, the next start or controller tries again */
    return r;
}

/* The pod has the workspace's own name, so no workstation can have the claim meanwhile. */
int kubernetes_storage_chown(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *pod = kubernetes_spec_chown(record);

    int r = end_any_pod(record->id, err) ?: run_chore(record->id, pod, err);

    /* A namespace that admits no root leaves the work to the pod's fsGroup. */
    return r == -EPERM && record->profile == PROFILE_HARDENED ? 0 : r;
}

/* Only one node can have the claim, so this runs beside the workstation if there is one. */
int kubernetes_storage_erase_system(const struct record *record, const char *name,
                                    struct error *err)
{
    AUTO_JSON cJSON *workstation = NULL;
    char id[POD_ID_SIZE];

    int r = pod_get(record->id, &workstation, err);
    if (r == 0 && pod_describe(workstation).is_over)
        r = pod_end(workstation, err) ?: -ENOENT; /* it may still be writing to that system */
    if (r < 0 && r != -ENOENT)
        return r;

    const char *node = r == 0 ? json_get_string(json_get(workstation, "spec"), "nodeName") : NULL;
    random_hex(id, sizeof(id));
    AUTO_JSON cJSON *pod = kubernetes_spec_erase_system(record, name, id, node);
    return run_chore(id, pod, err);
}

int kubernetes_storage_erase(const struct record *record, struct error *err)
{
    int r = record->kind == KIND_SANDBOX ? 0 : call_claim("delete", record, NULL, err);

    return r == -ENOENT ? 0 : r;
}

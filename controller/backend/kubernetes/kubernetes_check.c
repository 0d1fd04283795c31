/* Whether the cluster has been set up for Berth. These need only the settings. */
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_fence.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/settings.h"

#define ISOLATION_POLICY "berth-isolation"
#define OPENING_POLICY "berth-fenced"
#define ACCESS_REVIEWS "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

/* With the namespace, policies and nodes, which are read outright, this is the manifests' role. */
static const struct right {
    const char *verb, *resource, *subresource;
} rights[] = {
    {"create", "pods", NULL},
    {"get", "pods", NULL},
    {"list", "pods", NULL},
    {"watch", "pods", NULL},
    {"delete", "pods", NULL},
    {"create", "pods", "exec"},
    {"create", "pods", "attach"},
    {"get", "pods", "log"},
    {"update", "pods", "ephemeralcontainers"},
    {"create", "persistentvolumeclaims", NULL},
    {"get", "persistentvolumeclaims", NULL},
    {"delete", "persistentvolumeclaims", NULL},
    {"create", "secrets", NULL},
    {"list", "events", NULL},
};

static bool closes_all(const cJSON *spec)
{
    const cJSON *selector = json_get(spec, "podSelector");
    const cJSON *labels = json_get(selector, "matchLabels");
    int conditions =
        cJSON_GetArraySize(labels) + cJSON_GetArraySize(json_get(selector, "matchExpressions"));

    return conditions == streq(json_get_string(labels, LABEL_MANAGER), MANAGER) &&
           cJSON_GetArraySize(json_get(spec, "policyTypes")) == 2 &&
           !cJSON_GetArraySize(json_get(spec, "ingress")) &&
           !cJSON_GetArraySize(json_get(spec, "egress"));
}

static int get_policy(const char *name, cJSON **policy, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/apis/networking.k8s.io/v1/namespaces/%s/networkpolicies/%s",
                                     settings.kube_namespace, name);

    return kubectl_call("get", path, NULL, policy, err);
}

int kubernetes_check_isolation(struct error *err)
{
    AUTO_JSON cJSON *policy = NULL;

    int r = get_policy(ISOLATION_POLICY, &policy, err);
    if (r == -ENOENT || (r == 0 && !closes_all(json_get(policy, "spec"))))
        return error_set(err, EPERM,
                         "the NetworkPolicy " ISOLATION_POLICY
                         " in the namespace %s %s, so nothing "
                         "would keep workstations apart or offline; the owner must apply "
                         "deploy/kubernetes/workstations.yaml",
                         settings.kube_namespace, r < 0 ? "is missing" : "has been loosened");
    return r;
}

int kubernetes_check_opening(struct error *err)
{
    int r = get_policy(OPENING_POLICY, NULL, err);

    if (r == -ENOENT)
        return error_set(err, EPERM,
                         "the NetworkPolicy " OPENING_POLICY " in the namespace %s is missing, so "
                         "the cluster would drop what the owner allows a workstation to reach; the "
                         "owner must apply deploy/kubernetes/workstations.yaml",
                         settings.kube_namespace);
    return r;
}

static int note_if_lacking(const struct right *right, struct buf *lacking, struct error *err)
{
    AUTO_JSON cJSON *review = cJSON_CreateObject(), *verdict = NULL;
    cJSON *asked =
        cJSON_AddObjectToObject(cJSON_AddObjectToObject(review, "spec"), "resourceAttributes");

    json_set_string(asked, "namespace", settings.kube_namespace);
    json_set_string(asked, "verb", right->verb);
    json_set_string(asked, "resource", right->resource);
    json_set_string(asked, "subresource", right->subresource);
    int r = kubectl_call("create", ACCESS_REVIEWS, review, &verdict, err);
    if (r == 0 && !json_get_bool(json_get(verdict, "status"), "allowed", false))
        buf_printf(lacking, "%s%s %s%s%s", lacking->len ? ", " : "", right->verb, right->resource,
                   right->subresource ? "/" : "", right->subresource ?: "");
    return r;
}

int kubernetes_check(struct buf *where, struct error *err)
{
    AUTO_BUF struct buf lacking = {0};
    const struct cluster *cluster;

    int r = kubectl_cluster(&cluster, err) ?: kubernetes_check_isolation(err);
    r = r ?: kubernetes_check_opening(err) ?: kubernetes_fence_check(err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(rights); i++)
        r = note_if_lacking(&rights[i], &lacking, err);
    if (r < 0)
        return r;
    if (lacking.len)
        return error_set(err, EACCES,
                         "in the namespace %s, Berth may not %s; the owner must grant it the role "
                         "in deploy/kubernetes/workstations.yaml",
                         settings.kube_namespace, buf_string(&lacking));
    buf_printf(where, "namespace %s of %s%s", settings.kube_namespace,
               *cluster->context ? "the context " : "the cluster that this runs in",
               cluster->context);
    return 0;
}

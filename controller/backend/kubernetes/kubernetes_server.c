/* An MCP server that the gateway runs from an image, as a pod. */
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/settings.h"

#define ARGUMENT_VARIABLE "BERTH_ARGUMENT_%d"

/*
 * Arguments and variables may hold the owner's secrets, and whoever may view a namespace can read
 * its pods. So the values go in a Secret, and the pod only refers to them. That also keeps
 * Kubernetes from expanding a "$(NAME)" in one.
 */
static void pass_value(cJSON *container, cJSON *secret, const char *name, const char *value)
{
    cJSON *variable = json_append_object(json_get(container, "env"));
    cJSON *source =
        cJSON_AddObjectToObject(cJSON_AddObjectToObject(variable, "valueFrom"), "secretKeyRef");
    cJSON *values = json_get(secret, "stringData");
    AUTO_FREE char *key = xasprintf("%d", cJSON_GetArraySize(values));

    json_set_string(variable, "name", name);
    json_set_string(source, "name", json_get_string(json_get(secret, "metadata"), "name"));
    json_set_string(source, "key", key);
    json_set_string(values, key, value);
}

static void pass_all(cJSON *container, cJSON *secret, const cJSON *args, const cJSON *env)
{
    cJSON *references = cJSON_AddArrayToObject(container, "args");
    const cJSON *each;

    cJSON_AddArrayToObject(container, "env");
    cJSON_AddObjectToObject(secret, "stringData");
    cJSON_ArrayForEach(each, env) {
        AUTO_FREE char *name = xstrdup(json_as_string(each) ?: "");
        char *equals = strchr(name, '=');

        if (equals) {
            *equals = '\0';
            pass_value(container, secret, name, equals + 1);
        }
    }
    cJSON_ArrayForEach(each, args) {
        AUTO_FREE char *name = xasprintf(ARGUMENT_VARIABLE, cJSON_GetArraySize(references));
        AUTO_FREE char *reference = xasprintf("$(%s)", name);

        pass_value(container, secret, name, json_as_string(each) ?: "");
        json_append_string(references, reference);
    }
}

/* The cluster then deletes it with the pod, so Berth needs no right to read or delete secrets. */
static void make_owned(cJSON *secret, const cJSON *pod)
{
    cJSON *owner =
        json_append_object(cJSON_AddArrayToObject(json_get(secret, "metadata"), "ownerReferences"));

    json_set_string(owner, "apiVersion", "v1");
    json_set_string(owner, "kind", "Pod");
    json_set_string(owner, "name", json_get_string(json_get(pod, "metadata"), "name"));
    json_set_string(owner, "uid", json_get_string(json_get(pod, "metadata"), "uid"));
}

static int create(const struct record *record, const cJSON *args, const cJSON *env,
                  struct error *err)
{
    cJSON *container;
    AUTO_JSON cJSON *pod = kubernetes_spec_pod(record, &container), *made = NULL;
    AUTO_JSON cJSON *secret = kubernetes_spec_object("Secret", record);
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    json_set_bool(container, "stdin", true);
    json_set_bool(container, "stdinOnce", true);
    json_set_bool(cJSON_AddObjectToObject(container, "securityContext"), "allowPrivilegeEscalation",
                  false);
    pass_all(container, secret, args, env);
    int r = kubectl_call("create", "pods", pod, &made, err);
    if (r == -EPERM)
        return error_set(err, r, "%s; a server from an image needs the \"baseline\" pod policy",
                         err->message);
    if (r < 0 || !json_get(secret, "stringData")->child)
        return r;
    make_owned(secret, made);
    return kubectl_call("create", "secrets", secret, NULL, err);
}

int kubernetes_server_start(const struct image_server *server, struct stream **stream,
                            struct error *err)
{
    AUTO_FREE char *name = pod_name(server->id);
    AUTO_RECORD struct record record = {.id = xstrdup(server->id),
                                        .name = xstrdup("mcp-server"),
                                        .image = xstrdup(server->image),
                                        .network = NETWORK_BRIDGE,
                                        .memory = settings.memory,
                                        .millicpus = settings.millicpus};

    int r = kubernetes_check_isolation(err) ?: create(&record, server->args, server->env, err);
    if (r < 0 || (r = pod_await_running(server->id, NULL, err)) < 0)
        return r;
    return kubectl_connect(
        KUBECTL_ARGS("attach", "--stdin", "--quiet", "--container", POD_CONTAINER, name), stream,
        err);
}

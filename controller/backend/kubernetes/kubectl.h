/*
 * The Kubernetes API, by way of kubectl, so that a kubeconfig means here all that it means there:
 * contexts, credential plugins, proxies, and with none, the credentials of the pod that this is.
 *
 * The API's refusals become -ENOENT, -EEXIST, -EACCES (the role), -EPERM (an admission policy),
 * -EDQUOT or -EINVAL, and anything that keeps it from answering -EHOSTDOWN.
 */
#pragma once

#include "controller/base/process.h"
#include "lib/io/stream.h"
#include "lib/json/json.h"

#define KUBECTL_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct cluster {
    char context[256]; /* empty for in-cluster credentials */
    char id[64];       /* the uid of the workstations' namespace */
};

/* Found on first use and then kept to, whatever `kubectl config use-context` does later. */
int kubectl_cluster(const struct cluster **cluster, struct error *err);

/* Runs a command in the workstations' namespace. `input` and `output` may be NULL. */
int kubectl_run(const char *const *args, const cJSON *input, struct buf *output, struct error *err);

/* Starts one that talks on its standard input and output, and that ends when they do. */
int kubectl_connect(const char *const *args, struct stream **stream, struct error *err);

/*
 * One request. `verb` is "get", "create", "replace" or "delete". `path` is from the namespace in
 * the core API, such as "pods/NAME", or else begins with a slash. `body` and `reply` may be NULL.
 */
int kubectl_call(const char *verb, const char *path, const cJSON *body, cJSON **reply,
                 struct error *err);

/* Shows each event of a watch to `see`, until that returns other than 0 or the watch ends. */
typedef int kubectl_watcher(const cJSON *event, void *context, struct error *err);
int kubectl_watch(const char *path, kubectl_watcher *see, void *context, struct error *err);

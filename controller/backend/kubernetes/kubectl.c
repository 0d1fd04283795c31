#include "controller/backend/kubernetes/kubectl.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"

#include <fcntl.h>
#include <sys/mman.h>

#define CALL_TIMEOUT_MS (60 * 1000)
#define CALLS_AT_ONCE 32 /* each is a process of some 15 MB */
#define REPLY_MAX (64 * MIB)
#define COMPLAINT_MAX (16 * KIB)
#define COMPLAINT_SHOWN 900
#define NAMESPACE_MAX 63
#define POD_TOKEN_FILE "/var/run/secrets/kubernetes.io/serviceaccount/token"
#define SERVER_ERROR "Error from server"

/* From Pod Security, a webhook or an admission policy, OpenShift, and the API server's own flag. */
static const char *const policy_refusals[] = {"violates PodSecurity", "denied the request",
                                              "denied request", "security context constraint",
                                              "disallowed by cluster policy"};

struct kubectl {
    struct process process;
    struct stream *output;
    int errors; /* a file in memory, so that nobody need read it meanwhile */
};

static void kubectl_end(struct kubectl *kubectl)
{
    process_kill(&kubectl->process);
    stream_close(kubectl->output);
    fd_close(&kubectl->errors);
}
#define AUTO_KUBECTL CLEANUP(kubectl_end)

/* No --request-timeout: with that flag, kubectl no longer falls back on in-cluster credentials. */
static const char **make_argv(const char *context, const char *const *args)
{
    const char *const options[][2] = {{"--kubeconfig", settings.kubeconfig},
                                      {"--context", context},
                                      {"--namespace", settings.kube_namespace}};
    size_t count = 0, given = 0;

    while (args[given])
        given++;
    const char **argv = xcalloc(1 + 2 * ARRAY_SIZE(options) + given + 1, sizeof(*argv));
    argv[count++] = "kubectl";
    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        if (options[i][1] && *options[i][1]) {
            argv[count++] = options[i][0];
            argv[count++] = options[i][1];
        }
    }
    memcpy(argv + count, args, given * sizeof(*argv));
    return argv;
}

/* The owner's own, which credential plugins need, less the preferences that change commands. */
static const char **make_environment(void)
{
    static const char *const added[] = {"KUBERC=off", "GOMAXPROCS=2"};
    size_t count = 0;

    while (environ[count])
        count++;
    const char **env = xcalloc(ARRAY_SIZE(added) + count + 1, sizeof(*env));
    memcpy(env, added, sizeof(added));
    memcpy(env + ARRAY_SIZE(added), environ, count * sizeof(*env));
    return env;
}

static int explain_not_run(int r, struct error *err)
{
    if (r != -ENOENT)
        return r;
    return error_set(err, EHOSTDOWN,
                     "Berth reaches Kubernetes through kubectl, which is not on its PATH; the "
                     "owner must install it");
}

static int input_file(const cJSON *input)
{
    AUTO_BUF struct buf text = {0};

    return (input ? json_print(&text, input) : 0) ?: fd_holding(buf_slice(&text));
}

static int start(struct kubectl *kubectl, const char *context, const char *const *args,
                 const cJSON *input, struct error *err)
{
    AUTO_FREE const char **env = make_environment();
    AUTO_FREE const char **argv = make_argv(context, args);
    AUTO_CLOSE int in = input_file(input);
    int ends[2];

    if (in < 0)
        return error_sys(err, in, "cannot run kubectl");
    if ((kubectl->errors = memfd_create("kubectl-errors", MFD_CLOEXEC)) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot run kubectl");
    AUTO_CLOSE int out = ends[1];
    kubectl->output = stream_from_fds(ends[0], -1);

    struct process_spec spec = {argv, env, .fds = {in, out, kubectl->errors}};
    return explain_not_run(process_start(&spec, &kubectl->process, err), err);
}

/* Leaves out warnings, and the lines of kubectl's log, which begin like "E1225 ". */
static void read_complaint(int fd, struct buf *words)
{
    AUTO_FREE char *text = xcalloc(COMPLAINT_MAX + 1, 1);
    struct slice line;

    if (pread(fd, text, COMPLAINT_MAX, 0) < 0)
        return;
    for (struct slice rest = slice_of(text); slice_split(&rest, '\n', &line);) {
        line = slice_trim(line);
        if (!line.len || slice_starts_with(line, "Warning:") ||
            (strchr("IWE", *line.data) && strspn(line.data + 1, "0123456789") == 4))
            continue;
        buf_puts(words, words->len ? " " : "");
        buf_append(words, slice_head(line, buf_room(words)));
    }
}

static int put_in_words(const char *said, struct error *err)
{
    const char *after = skip_prefix(said, SERVER_ERROR) ? strstr(said, ": ") : NULL;
    const char *message = after ? after + strlen(": ") : said;

    if (skip_prefix(said, SERVER_ERROR " (NotFound)"))
        return error_set(err, ENOENT, "%s", message);
    if (skip_prefix(said, SERVER_ERROR " (AlreadyExists)") ||
        skip_prefix(said, SERVER_ERROR " (Conflict)"))
        return error_set(err, EEXIST, "%s", message);
    if (strstr(message, "exceeded quota"))
        return error_set(err, EDQUOT,
                         "the namespace's quota is used up (%s); stop another workspace, ask for "
                         "less, or ask the owner to raise it",
                         message);
    if (strstr(message, "cannot ") && strstr(message, " resource \""))
        return error_set(err, EACCES,
                         "Berth lacks a permission in the cluster (%s); the owner must grant it "
                         "the role in deploy/kubernetes/workstations.yaml",
                         message);
    for (size_t i = 0; i < ARRAY_SIZE(policy_refusals); i++)
        if (strstr(message, policy_refusals[i]))
            return error_set(err, EPERM, "the namespace does not admit it (%s)", message);
    if (skip_prefix(said, SERVER_ERROR) || strstr(said, " is invalid"))
        return error_set(err, EINVAL, "the cluster refused: %s", message);
    return error_set(err, EHOSTDOWN,
                     "cannot use the Kubernetes cluster (%s); the owner must make `kubectl "
                     "--namespace %s get pods` work",
                     message, settings.kube_namespace);
}

/* `r` is how reading its output went. */
static int finish(struct kubectl *kubectl, int r, struct error *err)
{
    AUTO_BUF struct buf said = BUF_LIMITED(COMPLAINT_SHOWN);

    int status = r < 0 ? r : process_wait(&kubectl->process);
    if (status == -ETIMEDOUT)
        return error_set(err, status, "the Kubernetes cluster did not answer in time");
    if (status <= 0)
        return status ? error_sys(err, status, "cannot read kubectl's answer") : 0;
    read_complaint(kubectl->errors, &said);
    if (!said.len)
        buf_printf(&said, "kubectl ended with status %d", status);
    return put_in_words(buf_string(&said), err);
}

static int run_in(const char *context, const char *const *args, const cJSON *input,
                  struct buf *output, struct error *err)
{
    static unsigned calls;
    static struct waitq call_ended;
    AUTO_KUBECTL struct kubectl kubectl = {.errors = -1};
    AUTO_BUF struct buf unwanted = BUF_LIMITED(REPLY_MAX);
    int r;

    while (calls == CALLS_AT_ONCE)
        if ((r = fiber_wait(&call_ended)) < 0)
            return error_sys(err, r, "too many requests are waiting for the Kubernetes cluster");

    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);
    calls++;
    r = start(&kubectl, context, args, input, err)
            ?: finish(&kubectl, stream_read_all(kubectl.output, output ?: &unwanted), err);
    calls--;
    fiber_wake(&call_ended);
    return r;
}

/* With nothing configured, kubectl would try localhost:8080, which could be anything. */
static int find_context(struct cluster *found, struct error *err)
{
    AUTO_BUF struct buf name = BUF_LIMITED(sizeof(found->context) - 1);
    bool in_pod = getenv("KUBERNETES_SERVICE_HOST") && getenv("KUBERNETES_SERVICE_PORT") &&
                  access(POD_TOKEN_FILE, R_OK) == 0;

    int r =
        run_in(settings.kube_context,
               KUBECTL_ARGS("config", "view", "--minify", "--output=jsonpath={.current-context}"),
               NULL, &name, err);
    slice_copy(buf_slice(&name), found->context, sizeof(found->context));
    if (r == 0 || !strstr(err->message, "current-context must exist"))
        return r;
    if (in_pod && !settings.kubeconfig)
        return 0;
    return error_set(err, EHOSTDOWN,
                     "no Kubernetes cluster is configured; the owner must set BERTH_KUBECONFIG or "
                     "BERTH_KUBE_CONTEXT, or run `kubectl config use-context`");
}

static char *full_path(const char *path)
{
    if (*path == '/')
        return xstrdup(path);
    return xasprintf("/api/v1/namespaces/%s%s%s", settings.kube_namespace, *path ? "/" : "", path);
}

static int call_in(const char *context, const char *verb, const char *path, const cJSON *body,
                   cJSON **reply, struct error *err)
{
    AUTO_FREE char *full = full_path(path);
    AUTO_BUF struct buf text = BUF_LIMITED(REPLY_MAX);

    int r = run_in(context, KUBECTL_ARGS(verb, "--raw", full, body ? "--filename=-" : NULL), body,
                   &text, err);
    if (r == 0 && reply && json_parse(buf_slice(&text), reply, err) < 0)
        return error_wrap(err, EPROTO, "the Kubernetes cluster's answer makes no sense");
    return r;
}

static int find_cluster(struct cluster *found, struct error *err)
{
    const char *name = settings.kube_namespace;
    AUTO_JSON cJSON *namespace = NULL;

    if (name[strspn(name, LOWER_CASE_AND_DIGITS "-")] || strlen(name) > NAMESPACE_MAX)
        return error_set(err, EINVAL,
                         "BERTH_KUBE_NAMESPACE must be up to %d lower-case letters, digits and "
                         "dashes, not \"%.*s\"",
                         NAMESPACE_MAX, SLICE_ARG(slice_of(name)));
    int r = find_context(found, err) ?: call_in(found->context, "get", "", NULL, &namespace, err);
    if (r == -ENOENT)
        return error_set(err, EHOSTDOWN,
                         "the cluster has no namespace %s; the owner must apply "
                         "deploy/kubernetes/workstations.yaml, or set BERTH_KUBE_NAMESPACE",
                         name);
    slice_copy(slice_of(json_get_string(json_get(namespace, "metadata"), "uid")), found->id,
               sizeof(found->id));
    return r;
}

int kubectl_cluster(const struct cluster **cluster, struct error *err)
{
    static struct cluster known;
    struct cluster found = {0};

    int r = *known.id ? 0 : find_cluster(&found, err);
    if (r == 0 && !*known.id)
        known = found;
    *cluster = &known;
    return r;
}

int kubectl_run(const char *const *args, const cJSON *input, struct buf *output, struct error *err)
{
    const struct cluster *cluster;

    return kubectl_cluster(&cluster, err) ?: run_in(cluster->context, args, input, output, err);
}

int kubectl_call(const char *verb, const char *path, const cJSON *body, cJSON **reply,
                 struct error *err)
{
    const struct cluster *cluster;

    return kubectl_cluster(&cluster, err)
               ?: call_in(cluster->context, verb, path, body, reply, err);
}

int kubectl_connect(const char *const *args, struct stream **stream, struct error *err)
{
    AUTO_FREE const char **env = make_environment();
    const struct cluster *cluster;

    int r = kubectl_cluster(&cluster, err);
    if (r < 0)
        return r;
    AUTO_FREE const char **argv = make_argv(cluster->context, args);
    int fd = process_start_connected(
        &(struct process_spec){argv, env, .fds = {[STDERR_FILENO] = STDERR_FILENO}}, err);
    if (fd < 0)
        return explain_not_run(fd, err);
    *stream = stream_from_socket(fd);
    return 0;
}

int kubectl_watch(const char *path, kubectl_watcher *see, void *context, struct error *err)
{
    AUTO_KUBECTL struct kubectl kubectl = {.errors = -1};
    AUTO_BUF struct buf line = BUF_LIMITED(REPLY_MAX);
    AUTO_FREE char *full = full_path(path);
    const struct cluster *cluster;
    SCOPED_TIMEOUT(CALL_TIMEOUT_MS);

    int r = kubectl_cluster(&cluster, err)
                ?: start(&kubectl, cluster->context, KUBECTL_ARGS("get", "--raw", full), NULL, err);
    while (r == 0) {
        AUTO_JSON cJSON *event = NULL;

        if ((r = stream_read_line(kubectl.output, &line)) <= 0)
            return finish(&kubectl, r, err);
        r = json_parse(buf_slice(&line), &event, err) ?: see(event, context, err);
    }
    return r;
}

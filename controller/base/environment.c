#include "controller/base/environment.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"

#include <sys/stat.h>

#define RECORD_NAME "environment.json"
#define RECORD_VERSION 1
#define RECORD_MAX (256 * KIB)
#define SEARCH_PATH_MAX (16 * KIB)
#define BUS "DBUS_SESSION_BUS_ADDRESS"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *const proxy_variables[] = {"https_proxy", "HTTPS_PROXY", "http_proxy",
                                       "HTTP_PROXY",  "all_proxy",   "ALL_PROXY",
                                       "no_proxy",    "NO_PROXY",    NULL};

static const char *const engine_variables[] = {"DOCKER_HOST",
                                               "DOCKER_CONTEXT",
                                               "DOCKER_CONFIG",
                                               "DOCKER_CERT_PATH",
                                               "DOCKER_TLS",
                                               "DOCKER_TLS_VERIFY",
                                               NULL};

/* A group is taken whole or not at all, so that one session's proxy never meets another's list of
 * exceptions. */
static const char *const *const groups[] = {
    proxy_variables,
    engine_variables,
    NAMES("KUBECONFIG"),
    NAMES(BUS),
    NAMES("XDG_RUNTIME_DIR"),
    NAMES("SSH_AUTH_SOCK"),
    NAMES("SSL_CERT_FILE", "SSL_CERT_DIR"),
    /* For the credential helpers of Docker and kubectl. */
    NAMES("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE",
          "AWS_SHARED_CREDENTIALS_FILE"),
    NAMES("CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"),
    NAMES("AZURE_CONFIG_DIR"),
    NAMES("GNUPGHOME", "PASSWORD_STORE_DIR"),
};

#define FOR_EACH_NAME(name, group) for (const char *const *(name) = (group); *(name); (name)++)

/* As setenv, but frees nothing, since another thread may be reading the environment. */
static void set_variable(const char *name, const char *value)
{
    static char **kept; /* each block begins with a pointer to the one before */
    size_t count = 0, len = strlen(name);

    while (environ[count])
        count++;
    char **block = xcalloc(count + 3, sizeof(*block)), **next = block + 1;
    block[0] = (char *)TAKE_VALUE(kept, block);

    *next++ = xasprintf("%s=%s", name, value);
    for (char **old = environ; *old; old++)
        if (strncmp(*old, name, len) != 0 || (*old)[len] != '=')
            *next++ = *old;
    __atomic_store_n(&environ, block + 1, __ATOMIC_RELEASE);
}

/* A session's socket ends with it, and another user may then make one of the same name. */
static bool is_usable(const char *name, const char *value)
{
    const char *bus = value && streq(name, BUS) ? skip_prefix(value, "unix:path=") : NULL;
    struct stat st;

    if (!value || !*value)
        return false;
    if (!bus && !streq(name, "SSH_AUTH_SOCK") && !streq(name, "XDG_RUNTIME_DIR"))
        return true;

    AUTO_FREE char *path = bus ? slice_to_string(SLICE(bus, strcspn(bus, ",;"))) : xstrdup(value);
    return stat(path, &st) == 0 && st.st_uid == getuid();
}

/* No `values` means this process's own. */
static const char *value_in(const cJSON *values, const char *name)
{
    return values ? json_get_string(values, name) : getenv(name);
}

static const char *first_of(const char *const *group, const cJSON *values)
{
    FOR_EACH_NAME(name, group)
        if (is_usable(*name, value_in(values, *name)))
            return *name;
    return NULL;
}

/* The first name that `values` has of a group that this process lacks, or NULL. */
static const char *lacking(const char *const *group, const cJSON *values)
{
    if (!values || first_of(group, NULL) || (group == engine_variables && settings.docker_host))
        return NULL;
    return first_of(group, values);
}

static void take(const char *const *group, const cJSON *values)
{
    if (!lacking(group, values))
        return;
    FOR_EACH_NAME(name, group)
        if (json_get_string(values, *name))
            set_variable(*name, json_get_string(values, *name));
}

static bool path_has(struct slice path, struct slice folder)
{
    for (struct slice each; slice_split(&path, ':', &each);)
        if (slice_equal(each, folder))
            return true;
    return false;
}

/* Only at the end, so that no program in use gives way to another. */
static void extend_path(const cJSON *values)
{
    AUTO_BUF struct buf path = {0};
    struct slice rest = slice_of(json_get_string(values, "PATH")), folder;

    buf_puts(&path, getenv("PATH") ?: "/usr/bin:/bin");
    size_t before = path.len;
    while (slice_split(&rest, ':', &folder) && path.len + folder.len < SEARCH_PATH_MAX) {
        if (slice_starts_with(folder, "/") && !path_has(buf_slice(&path), folder)) {
            buf_putc(&path, ':');
            buf_append(&path, folder);
        }
    }
    if (path.len > before)
        set_variable("PATH", buf_string(&path));
}

cJSON *environment_describe(void)
{
    mode_t mask = umask(077);

    umask(mask);
    cJSON *described = JSON_OF({"version", json_int(RECORD_VERSION)}, {"umask", json_int(mask)},
                               {"PATH", json_string(getenv("PATH"))});
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        FOR_EACH_NAME(name, groups[i])
            if (getenv(*name))
                json_set_string(described, *name, getenv(*name));
    return described;
}

/* A proxy's user name may itself be a token. */
const char *environment_secret(const cJSON *values)
{
    FOR_EACH_NAME(name, proxy_variables)
        if (strchr(value_in(values, *name) ?: "", '@'))
            return *name;
    return NULL;
}

static cJSON *load_record(void)
{
    AUTO_FREE char *path = settings_data_path(RECORD_NAME);
    AUTO_JSON cJSON *record = NULL;
    struct error err;

    int r = json_load(path, RECORD_MAX, &record, &err);
    if (r < 0 && r != -ENOENT)
        log_line("%s", err.message);
    return json_get_int(record, "version", 0) == RECORD_VERSION ? TAKE_PTR(record) : NULL;
}

void environment_remember(const cJSON *described)
{
    AUTO_JSON cJSON *record = cJSON_Duplicate(described, true), *old = load_record();
    AUTO_FREE char *path = settings_data_path(RECORD_NAME);
    AUTO_BUF struct buf text = {0};
    struct error err;

    FOR_EACH_NAME(name, proxy_variables)
        if (environment_secret(described))
            cJSON_DeleteItemFromObjectCaseSensitive(record, *name);
    if (!cJSON_Compare(record, old, true) && json_print(&text, record) == 0 &&
        fs_replace(path, buf_slice(&text), 0600, &err) < 0)
        log_line("%s", err.message);
}

void environment_recall(void)
{
    AUTO_JSON cJSON *record = load_record();
    AUTO_JSON cJSON *usual = JSON_OF({"XDG_RUNTIME_DIR", json_format("/run/user/%u", getuid())},
                                     {BUS, json_format("unix:path=/run/user/%u/bus", getuid())});

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        take(groups[i], record);
        take(groups[i], usual);
    }
    extend_path(record);
    if (json_get(record, "umask"))
        umask((mode_t)json_get_int(record, "umask", 0) & 077);
}

void environment_take_proxy(const cJSON *values)
{
    take(proxy_variables, values);
}

/* Whether taking it now could move work to another machine. */
static bool could_move_work(const char *const *group)
{
    AUTO_FREE char *usual = xasprintf("%s/.kube/config", getenv("HOME") ?: "");

    return group == engine_variables ||
           (streq(*group, "KUBECONFIG") && streq(settings.backend, "kubernetes") &&
            !settings.kubeconfig && access(usual, F_OK) == 0);
}

void environment_offer(const cJSON *described, bool is_owner, cJSON *notices)
{
    AUTO_BUF struct buf taken = {0}, waiting = {0};

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        const char *name = lacking(groups[i], described);
        struct buf *names = could_move_work(groups[i]) ? &waiting : &taken;

        if (name)
            buf_printf(names, "%s%s", names->len ? ", " : "", name);
        if (names == &taken)
            take(groups[i], described);
    }
    extend_path(described);
    if (taken.len)
        log_line("took %s from a client", buf_string(&taken));
    if (taken.len && is_owner)
        environment_remember(described);
    if (waiting.len)
        json_set_format(notices, "environment",
                        "the running controller started without your %s, which waits for a "
                        "restart: run `berth stop`, and then this again",
                        buf_string(&waiting));
}

bool environment_same_proxy(const cJSON *values, const cJSON *others)
{
    FOR_EACH_NAME(name, proxy_variables)
        if (!streq(json_get_string(values, *name), json_get_string(others, *name)))
            return false;
    return true;
}

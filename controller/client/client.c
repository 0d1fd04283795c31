#include "controller/client/client.h"

#include "controller/base/data_dir.h"
#include "controller/base/environment.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "lib/base/log.h"
#include "lib/mcp/rpc.h"
#include "lib/protocol/call.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define LOG_NAME "berth.log"
#define LOG_ROTATED_AT (8 * (off_t)MIB)

static cJSON *notices; /* of the latest session */

static int open_log(struct error *err)
{
    AUTO_FREE char *path = settings_data_path(LOG_NAME), *older = xasprintf("%s.1", path);
    struct stat st;

    if (stat(path, &st) == 0 && st.st_size > LOG_ROTATED_AT)
        rename(path, older);
    return data_dir_open(LOG_NAME, O_APPEND, err);
}

/* The daemon gets this command's own flags, and paths that hold in any working folder. */
static int spawn_daemon(const struct cli *cli, bool unattended, int ready, struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const cJSON *setting;
    struct process daemon;

    AUTO_CLOSE int log = self ? open_log(err) : error_errno(err, "cannot find this program's file");
    if (log < 0)
        return log;
    cJSON_ArrayForEach(setting, settings.outside_file)
        setenv(setting->string, setting->valuestring, true);

    AUTO_FREE char *env_option = xasprintf("--env-file=%s", settings.env_file);
    const char *argv[] = {self, "serve", "--detached", NULL, NULL, NULL}, **next = argv + 3;
    if (unattended)
        *next++ = "--unattended";
    if (cli_option(cli, "env-file"))
        *next = env_option;

    struct process_spec spec = {
        .argv = argv,
        .cwd = "/",
        .fds = {[STDOUT_FILENO] = log, [STDERR_FILENO] = log, [DAEMON_READY_FD] = ready},
    };
    int r = process_start(&spec, &daemon, err);
    if (r == 0)
        close(daemon.pidfd);
    return r;
}

static int start_daemon(const struct cli *cli, bool unattended, struct error *err)
{
    AUTO_BUF struct buf verdict = BUF_LIMITED(ERROR_MESSAGE_MAX);
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start the controller");
    AUTO_STREAM struct stream *ready = stream_from_fds(ends[0], -1);
    int r = spawn_daemon(cli, unattended, ends[1], err);
    close(ends[1]);
    if (r < 0)
        return r;

    if (stream_read_line(ready, &verdict) <= 0)
        return error_set(err, EIO, "the controller ended as it started; see %s/%s",
                         settings.data_dir, LOG_NAME);
    if (verdict.len)
        return error_set(err, EIO, "cannot start the controller: %s", buf_string(&verdict) ?: "");
    return 0;
}

static bool means_absent(int r)
{
    return r == -ENOENT || r == -ECONNREFUSED;
}

static int dial(const struct cli *cli, const struct client_session *session, bool may_start,
                struct error *err)
{
    int fd = data_dir_connect(err);
    if (!means_absent(fd))
        return fd;
    if (!may_start)
        return error_set(err, ESRCH, "the controller is not running");

    AUTO_CLOSE int lock = data_dir_lock_startup(err);
    if (lock < 0)
        return lock;
    fd = data_dir_connect(err);
    if (!means_absent(fd))
        return fd;

    /* Losing a race to a `berth serve` of the owner's is as good as winning it. */
    struct error why;
    int r = start_daemon(cli, session->is_assistant, &why);
    fd = data_dir_connect(err);
    return fd < 0 && r < 0 ? error_set(err, r, "%s", why.message) : fd;
}

/* A command that connects more than once says each thing once. Takes `latest`. */
static void show_notices(cJSON *latest)
{
    const cJSON *notice;

    cJSON_ArrayForEach(notice, latest)
        if (json_as_string(notice) && !streq(notice->valuestring, client_notice(notice->string)))
            log_line("%s", notice->valuestring);
    cJSON_Delete(notices);
    notices = latest;
}

const char *client_notice(const char *subject)
{
    return json_get_string(notices, subject);
}

static cJSON *describe_session(const struct client_session *session, const char *mistake)
{
    cJSON *params =
        JSON_OF({"owner", json_bool(!session->is_assistant)},
                {"workspace", json_string(session->workspace)}, {"mistake", json_string(mistake)},
                {"client", json_string(session->client)},
                {"callsItself", json_string(session->calls_itself)});

    settings_add_to_session(params, !session->as_it_is);
    if (!session->as_it_is)
        json_set(params, "environment", environment_describe());
    return params;
}

/* A mistake in the env file keeps a controller from starting, but not from being used. */
int client_connect(const struct cli *cli, const struct client_session *session,
                   struct stream **daemon, struct error *err)
{
    static bool loaded;
    struct error mistake;
    cJSON *answer;

    int r = loaded ? 0 : settings_load(cli, &mistake);
    loaded = r == 0;
    if (!loaded && r != -SETTINGS_EFILE)
        return error_set(err, r, "%s", mistake.message);
    data_dir_prefer_running();
    int fd = dial(cli, session, loaded && !session->as_it_is, err);
    if (fd < 0)
        return loaded ? fd : error_set(err, r, "%s", mistake.message);

    AUTO_STREAM struct stream *stream = stream_from_socket(fd);
    AUTO_JSON cJSON *params = describe_session(session, loaded ? NULL : mistake.message);
    if ((r = rpc_call(stream, "berth/session", params, &answer, err)) < 0)
        return r;
    show_notices(answer);
    *daemon = TAKE_PTR(stream);
    return 0;
}

cJSON *client_arguments(const struct cli *cli)
{
    cJSON *arguments = cJSON_CreateObject();

    for (const struct cli_option *option = cli->verb->options; option && option->name; option++) {
        const char *value = cli_option(cli, option->name);
        AUTO_FREE char *name = xstrdup(option->name);

        for (char *dash = name; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (value && !streq(name, "json"))
            json_set(arguments, name,
                     option->value ? json_text(slice_of(value)) : cJSON_CreateTrue());
    }
    return arguments;
}

cJSON *client_list(const struct cli *cli, const char *option)
{
    cJSON *list = cli_option(cli, option) ? cJSON_CreateArray() : NULL;
    struct slice item;

    for (const struct cli_given *given = cli->given; given->name; given++)
        for (struct slice rest = slice_of(given->value);
             streq(given->name, option) && slice_split(&rest, ',', &item);)
            cJSON_AddItemToArray(list, json_text(slice_trim(item)));
    return list;
}

int client_call_tool(const struct cli *cli, const char *tool, const cJSON *arguments,
                     cJSON **result, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;

    return client_connect(cli, &(struct client_session){0}, &daemon, err)
               ?: rpc_call_tool(daemon, tool, arguments, cli_progress(), result, err);
}

int client_open_workspace(const struct cli *cli, const char *workspace, const char *method,
                          const cJSON *params, struct stream **stream, cJSON **result,
                          struct error *err)
{
    AUTO_JSON cJSON *request =
        JSON_OF({"workspace", json_string(workspace)}, {"method", json_string(method)},
                {"params", cJSON_Duplicate(params, true)});
    AUTO_STREAM struct stream *daemon = NULL;

    int r = client_connect(cli, &(struct client_session){0}, &daemon, err)
                ?: rpc_call(daemon, "berth/open", request, result, err);
    if (r == 0)
        *stream = TAKE_PTR(daemon);
    return r;
}

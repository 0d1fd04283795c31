/* `berth doctor`: the checks that must work with no controller, and the report of them all. */
#include "controller/base/data_dir.h"
#include "controller/base/disk.h"
#include "controller/base/environment.h"
#include "controller/base/findings.h"
#include "controller/base/settings.h"
#include "controller/client/client.h"
#include "controller/client/shell_word.h"
#include "controller/features/doctor/doctor.h"
#include "controller/serve/http_server.h"
#include "lib/base/utf8.h"
#include "lib/base/version.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define ANSWER_TIMEOUT_SECONDS 10
#define FIX_RESTART "run `berth stop`; the next command starts a new one, and jobs run on"

static bool check_settings(cJSON *findings, const struct cli *cli)
{
    struct error err;

    if ((settings_load(cli, &err) ?: data_dir_prepare(&err)) < 0) {
        found_error(findings, "settings", "correct it in the environment or the env file", &err);
        return false;
    }
    found_ok(findings, "settings", "from the environment%s%s",
             access(settings.env_file, F_OK) == 0 ? " and " : "",
             access(settings.env_file, F_OK) == 0 ? settings.env_file : "");
    return true;
}

static void check_disk(cJSON *findings)
{
    struct statvfs fs = {0};
    struct error err;

    if (disk_check_room(settings.data_dir, 0, &err) == -ENOSPC) {
        found_error(findings, "disk", "make room", &err);
        return;
    }
    statvfs(settings.data_dir, &fs);
    found_free_space(findings, "disk",
                     "make room with `berth workspace prune`, or move BERTH_DATA_DIR",
                     settings.data_dir, (int64_t)(fs.f_bavail * fs.f_frsize));
}

/* Returns whether the file is closed to other users, or is not there. */
static bool check_private(cJSON *findings, const char *path, const char *then)
{
    AUTO_FREE char *word = shell_word(path), *fix = xasprintf("run `chmod 600 %s`%s", word, then);
    struct stat st;

    if (stat(path, &st) < 0 || !(st.st_mode & 077))
        return true;
    found_failure(findings, "token", fix, "%s has mode %o, which opens it to other users", path,
                  st.st_mode & 0777);
    return false;
}

static bool env_file_has_secret(void)
{
    FOR_EACH_SETTING(setting)
        if (setting->flags & SETTING_SECRET && json_get(settings.from_file, setting->name))
            return true;
    return environment_secret(settings.from_file);
}

static void check_token(cJSON *findings)
{
    AUTO_FREE char *token = settings_data_path("token");
    AUTO_FREE char *secrets = settings_data_path("secrets.json");
    AUTO_FREE char *authority = settings_data_path("authority.pem");

    bool well = check_private(findings, token,
                              "; if it may have been read, delete it and run `berth stop`");
    well &= check_private(findings, secrets, "");
    well &= check_private(findings, authority, "");
    if (env_file_has_secret())
        well &= check_private(findings, settings.env_file, "");
    if (well)
        found_ok(findings, "token", "no file that holds a secret is open to other users");
}

static bool check_port_is_free(cJSON *findings)
{
    struct error err;

    AUTO_CLOSE int fd = http_server_listen(&err);
    if (fd < 0)
        found_error(findings, "port",
                    "set BERTH_HOST to an address of this machine, and "
                    "BERTH_PORT to 1024 or more",
                    &err);
    return fd >= 0;
}

/* An upgrade replaces the file, and need not change the version. */
static bool runs_replaced_program(void)
{
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", data_dir_daemon_pid());
    char path[PATH_MAX];

    ssize_t len = readlink(link, path, sizeof(path));
    return len > 0 && slice_ends_with(SLICE(path, (size_t)len), " (deleted)");
}

static bool check_controller(cJSON *findings, const struct cli *cli, bool was_running)
{
    AUTO_JSON cJSON *status = NULL;
    struct error err;
    SCOPED_TIMEOUT(was_running ? ANSWER_TIMEOUT_SECONDS * 1000 : -1);

    int r = client_call_tool(cli, "controller_status", NULL, &status, &err);
    const char *version = json_get_string(status, "version") ?: "unknown";
    if (r == -ETIMEDOUT)
        found_failure(findings, "controller", FIX_RESTART, "it runs, but gave no answer in %d s",
                      ANSWER_TIMEOUT_SECONDS);
    else if (r < 0)
        found_error(findings, "controller", "see berth.log in the data folder", &err);
    else if (!streq(version, BERTH_VERSION))
        found_warning(findings, "controller", FIX_RESTART,
                      "it is of version %s, and this command of " BERTH_VERSION, version);
    else if (client_notice("waiting"))
        found_warning(findings, "controller", FIX_RESTART, "%s", client_notice("waiting"));
    else if (runs_replaced_program())
        found_warning(findings, "controller", FIX_RESTART,
                      "its program has been replaced since it started");
    else
        found_ok(findings, "controller", "version %s, %s", version,
                 was_running ? "running" : "started now");
    return r == 0;
}

static void check_from_daemon(cJSON *findings, const struct cli *cli)
{
    AUTO_JSON cJSON *theirs = NULL;
    struct error err;

    if (client_call_tool(cli, "admin_doctor", NULL, &theirs, &err) < 0)
        found_failure(findings, "controller", FIX_RESTART, "%s", err.message);
    for (cJSON *finding; theirs && (finding = cJSON_DetachItemFromArray(theirs, 0));)
        cJSON_AddItemToArray(findings, finding);
}

static void check_all(cJSON *findings, const struct cli *cli)
{
    if (!check_settings(findings, cli)) {
        found_skipped(findings, "the settings");
        return;
    }
    check_disk(findings);
    check_token(findings);

    bool running = data_dir_daemon_pid() != 0;
    if ((running || check_port_is_free(findings)) && check_controller(findings, cli, running))
        check_from_daemon(findings, cli);
    else
        found_skipped(findings, "the controller");
}

/* Some of the text is a workstation's or the engine's, so it may not forge a line. */
static void add_line(struct buf *out, const char *outcome, const char *check, const char *text)
{
    size_t start = out->len;

    buf_printf(out, "%-8s %-15s %s", outcome, check, text);
    utf8_mask_controls(out->data + start, out->len - start, "");
    buf_putc(out, '\n');
}

static int print_report(const cJSON *findings, struct error *err)
{
    int failures = findings_count(findings, "failed");
    int warnings = findings_count(findings, "warning");
    AUTO_BUF struct buf out = {0};
    const cJSON *finding;

    cJSON_ArrayForEach(finding, findings) {
        add_line(&out, json_get_string(finding, "outcome"), json_get_string(finding, "check"),
                 json_get_string(finding, "detail"));
        if (json_get(finding, "fix"))
            add_line(&out, "", "  to fix:", json_get_string(finding, "fix"));
    }
    if (failures || warnings)
        buf_printf(&out, "\n%d failed, %d to note.\n", failures, warnings);
    else
        buf_puts(&out, "\nAll is well.\n");
    return cli_print(buf_slice(&out), err);
}

static int run_doctor(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *findings = cJSON_CreateArray();

    check_all(findings, cli);
    int r = cli_option(cli, "json") ? cli_print_json(findings, err) : print_report(findings, err);
    return r ?: findings_count(findings, "failed") ? EXIT_FAILURE : 0;
}

const struct cli_verb doctor_verb = {
    .name = "doctor",
    .summary = "Check this machine and its engine, and give the fix for each failure.\n"
               "It starts the controller, and a trial workspace that it then deletes. Exits with "
               "1 if a check fails.",
    .example = "berth doctor",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .run = run_doctor,
};

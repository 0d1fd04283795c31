/* berth cp. This process reads and writes the host's files itself, so they may be anywhere. */
#include "controller/base/settings.h"
#include "controller/client/client.h"
#include "controller/features/transfer/transfer.h"
#include "lib/archive/transfer.h"
#include "lib/base/log.h"
#include "lib/base/temporary.h"
#include "lib/base/units.h"
#include "lib/json/filename.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#define PROGRESS_INTERVAL_MS 100

struct copy {
    const struct cli *cli;
    struct stream *stream;
    struct transfer_report report;
    int64_t started_at, shown_at;
    bool showing;
};

/* The colon of WORKSPACE:PATH, or NULL. As for scp, one after a slash is part of a host path. */
static const char *find_colon(const char *operand)
{
    const char *end = operand + strcspn(operand, ":/");

    return *end == ':' ? end : NULL;
}

static void show_progress(int64_t bytes, void *context)
{
    char size[UNITS_TEXT_SIZE], rate[UNITS_TEXT_SIZE];
    struct copy *copy = context;
    int64_t now = now_ms();

    if ((copy->showing && now - copy->shown_at < PROGRESS_INTERVAL_MS) || !isatty(STDERR_FILENO))
        return;
    copy->shown_at = now;
    copy->showing = true;
    fprintf(stderr, "\r%s copied, %s/s\033[K", units_format_size(bytes, size),
            units_format_size(bytes * 1000 / MAX(now - copy->started_at, 1), rate));
}

static int open_remote(struct copy *copy, const char *operand, const char *method, cJSON *params,
                       struct error *err)
{
    const char *colon = find_colon(operand);
    AUTO_FREE char *workspace = slice_to_string(SLICE(operand, (size_t)(colon - operand)));

    JSON_SET(params, {"version", json_int(TRANSFER_VERSION)},
             {"path", filename_json(slice_of(colon + 1))});
    int r = client_open_workspace(copy->cli, *workspace ? workspace : NULL, method, params,
                                  &copy->stream, NULL, err);
    copy->started_at = now_ms();
    return r;
}

static int copy_in(struct copy *copy, const char *from, const char *to, struct error *err)
{
    struct transfer_source source = {from, .progress = {show_progress, copy}};
    AUTO_FREE char *name = transfer_item_name(from);
    AUTO_JSON cJSON *params =
        JSON_OF({"name", filename_json(slice_of(name))}, {"allLinks", json_bool(true)});
    struct stat st;

    if (stat(from, &st) < 0)
        return error_errno(err, "cannot copy %s", from);
    return open_remote(copy, to, "berth/unpack", params, err)
               ?: transfer_send(copy->stream, &source, &copy->report, err);
}

static int copy_out(struct copy *copy, const char *from, const char *to, struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject();
    AUTO_FREE char *name = transfer_item_name(find_colon(from) + 1);
    struct transfer_target target = {to, name, .all_links = cli_option(copy->cli, "all-links"),
                                     .progress = {show_progress, copy}};

    int r = open_remote(copy, from, "berth/pack", params, err);
    if (r < 0)
        return r;
    AUTO_FREE char *notes = settings_data_path("temporary");
    temporary_start(notes);
    return transfer_receive(copy->stream, &target, &copy->report, err);
}

static int print_report(const struct copy *copy, struct error *err)
{
    const struct transfer_report *report = &copy->report;
    AUTO_JSON cJSON *summary = cJSON_CreateObject();
    char size[UNITS_TEXT_SIZE];
    const cJSON *entry;

    transfer_report_describe(report, summary);
    if (cli_option(copy->cli, "json"))
        return cli_print_json(summary, err);
    cJSON_ArrayForEach(entry, report->skipped)
        log_line("left out %s: %s", json_get_string(entry, "path"),
                 json_get_string(entry, "reason"));
    int64_t unlisted = report->skipped_count - cJSON_GetArraySize(report->skipped);
    if (unlisted > 0)
        log_line("left out %lld more", (long long)unlisted);
    if (copy->showing)
        fprintf(stderr, "Copied %lld %s, %s.\n", (long long)report->file_count,
                report->file_count == 1 ? "file" : "files", units_format_size(report->bytes, size));
    return 0;
}

/* Unwinding, as opposed to dying, tells the other side, and removes a temporary at once. */
static void cancel_on_signal(void *fiber)
{
    if (fiber_wait_signal((const int[]){SIGINT, SIGTERM, SIGHUP, 0}) > 0)
        fiber_cancel(fiber);
}

static void copy_release(struct copy *copy)
{
    stream_close(copy->stream);
    transfer_report_release(&copy->report);
}

static int run_cp(const struct cli *cli, struct error *err)
{
    const char *from = cli->operands[0], *to = cli->operands[1];
    CLEANUP(copy_release) struct copy copy = {.cli = cli};
    AUTO_GROUP struct fiber_group watcher = {0};

    if (!find_colon(from) == !find_colon(to) || !*from || !*to)
        return error_set(err, CLI_EUSAGE,
                         "one side must be WORKSPACE:PATH and the other a path on this machine; "
                         "start that with ./ if it has a colon");
    fiber_start(&watcher, cancel_on_signal, fiber_self());
    int r = (find_colon(to) ? copy_in : copy_out)(&copy, from, to, err);
    if (copy.showing)
        fputs("\r\033[K", stderr);
    r = r ?: print_report(&copy, err);
    if (r == 0 && copy.report.skipped_count)
        return error_set(err, EIO, "copied all but %lld%s", (long long)copy.report.skipped_count,
                         find_colon(to) || cli_option(cli, "all-links")
                             ? ""
                             : "; --all-links also copies links that lead outside");
    return r;
}

const struct cli_verb cp_verb = {
    .name = "cp",
    .operands = "SOURCE DESTINATION",
    .summary = "Copy a file or folder into or out of a workspace. One side is WORKSPACE:PATH.",
    .example = "berth cp ./data shop:fixtures/",
    .options = CLI_OPTIONS({"all-links", NULL, "also copy out links that lead outside the copy", 0},
                           CLI_OPTION_JSON),
    .run = run_cp,
};

/* `berth workspace save` and `load`. They open the file themselves, so it may be anywhere. */
#include "controller/client/report.h"
#include "controller/copy/owner_path.h"
#include "controller/features/fork/archive_file.h"
#include "controller/features/fork/copier.h"
#include "controller/features/fork/fork.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/protocol/call.h"

#include <fcntl.h>

#define PROGRESS_STEP ((int64_t)(256 * MIB))

struct upload {
    int fd;
    struct stream *daemon;
    int failure;
};

static int write_data(void *context, struct slice bytes, struct error *err)
{
    struct archive_file *file = context;
    char size[UNITS_TEXT_SIZE];

    if (cli_progress() && file->size % PROGRESS_STEP + (int64_t)bytes.len >= PROGRESS_STEP)
        log_line("Saved %s", units_format_size(file->size, size));
    return archive_file_write(file, bytes, err);
}

static void name_keys(struct buf *text, const cJSON *result)
{
    const cJSON *keys = json_get(result, "keys"), *key;
    int64_t count = json_get_int(result, "keysCount", 0);

    if (count > 0)
        buf_puts(text, "These hold keys, and are in the archive with the rest of /workspace:\n");
    cJSON_ArrayForEach(key, keys) {
        buf_printf(text, "  %s\n", json_as_string(key) ?: "");
        count--;
    }
    if (count > 0)
        buf_printf(text, "  and %lld more\n", (long long)count);
}

/* Where standard output has the archive, the words go to standard error. */
static int report_saved(const struct cli *cli, const struct archive_file *file, cJSON *result,
                        struct error *err)
{
    AUTO_FREE char *path = owner_path_from_ours(file->path);
    AUTO_BUF struct buf text = {0};
    char size[UNITS_TEXT_SIZE];
    const cJSON *each;
    bool lacks_logins = false;

    if (!file->folder)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    JSON_SET(result, {"file", json_string(path)}, {"bytes", json_int(file->size)});
    if (cli_option(cli, "json"))
        return cli_print_json(result, err);

    buf_printf(&text, "Saved %s to %s (%s).\n", json_get_string(result, "workspace"),
               file->folder ? path : "standard output", units_format_size(file->size, size));
    copier_note_omissions(result, json_get(result, "notes"));
    cJSON_ArrayForEach(each, json_get(result, "notes"))
        buf_printf(&text, "%s\n", json_as_string(each) ?: "");
    cJSON_ArrayForEach(each, json_get(result, "leftOut"))
        lacks_logins |= streq(json_get_string(each, "reason"), COPIER_LOGIN);
    buf_puts(&text, lacks_logins ? "--with-logins keeps the logins.\n" : "");
    name_keys(&text, result);
    return cli_print(buf_slice(&text), err);
}

static int run_save(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *params = client_with_operand(cli, "workspace"), *result = NULL;
    AUTO_ARCHIVE_FILE struct archive_file file = ARCHIVE_FILE_NONE;
    const struct copier_listener listener = {.data = write_data, .context = &file};
    AUTO_STREAM struct stream *daemon = NULL;

    int r = client_connect(cli, &(struct client_session){0}, &daemon, err);
    r = r ?: archive_file_open(&file, cli->operands[1], cli_option(cli, "force"), err);
    r = r ?: rpc_call(daemon, SAVE_METHOD, params, NULL, err);
    r = r ?: copier_follow(daemon, COPIER_RESULT, &listener, &result, err);
    return r ?: archive_file_finish(&file, err) ?: report_saved(cli, &file, result, err);
}

const struct cli_verb save_verb = {
    .name = "save",
    .operands = "WORKSPACE FILE",
    .summary = "Write a whole workspace to one tar archive; - is standard output.\n"
               "One that is running is paused meanwhile, and its jobs then go on.",
    .example = "berth workspace save shop shop.tar",
    .options = CLI_OPTIONS(
        {"with-logins", NULL, "keep the keys and logins in its home folder", 0},
        {"without-image", NULL, "leave its image out, for a machine that has the same", 0},
        {"force", NULL, "replace the file if it exists", 'f'}),
    .run = run_save,
};

/* If the controller stops reading, it says why. A file that cannot be read seems cut short to it.
 */
static void send_file(void *argument)
{
    struct upload *upload = argument;
    AUTO_FREE char *data = xmalloc(COPIER_FRAME_MAX);
    ssize_t n;

    do
        n = TEMP_FAILURE_RETRY(read(upload->fd, data, COPIER_FRAME_MAX));
    while (n > 0 && stream_write(upload->daemon, SLICE(data, (size_t)n)) == 0 &&
           fiber_share() == 0);
    upload->failure = n < 0 ? errno : 0;
    stream_finish(upload->daemon);
}

static int run_load(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *params = client_arguments(cli), *result = NULL;
    AUTO_STREAM struct stream *daemon = NULL;

    int r = client_connect(cli, &(struct client_session){0}, &daemon, err);
    if (r < 0)
        return r;

    AUTO_FREE char *path = owner_path_to_ours(cli->operands[0]);
    AUTO_CLOSE int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (r = rpc_call(daemon, LOAD_METHOD, params, NULL, err)) < 0)
        return r ?: error_errno(err, "cannot open %s", cli->operands[0]);

    struct upload upload = {fd, daemon, 0};
    AUTO_GROUP struct fiber_group sender = {0};
    fiber_start(&sender, send_file, &upload);
    r = copier_follow(daemon, COPIER_RESULT, &(struct copier_listener){.progress = cli_progress()},
                      &result, err);
    if (r < 0)
        return upload.failure ? error_sys(err, upload.failure, "cannot read %s", cli->operands[0])
                              : r;
    return cli_option(cli, "json") ? cli_print_json(result, err)
                                   : client_name_workspace(result, err);
}

const struct cli_verb load_verb = {
    .name = "load",
    .operands = "FILE",
    .summary = "Make a workspace of an archive of `save`, and start it; - is standard input.",
    .example = "berth workspace load shop.tar --name shop-2",
    .options = CLI_OPTIONS(
        {"name", "NAME", "another name than the one that it had", 0},
        {"fresh-system", NULL, "set its system aside, where that cannot run on this machine", 0}),
    .run = run_load,
};

/* `berth changes`, `berth undo` and `berth checkpoint`. */
#include "controller/client/client.h"
#include "controller/features/checkpoints/changes.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/cli/table.h"

#define TIME_SHOWN_LEN 19 /* down to the second */
#define COMMAND_SHOWN_MAX 60
#define FILES_MAX 100000
#define DIFF_MAX (16 * MIB)

#define OPTION_PATH                                                                                \
    {                                                                                              \
        "path", "PATH", "only this file or folder; may be repeated", 'p'                           \
    }

/* A path may hold a comma, so this is no client_list. */
static cJSON *arguments_of(const struct cli *cli, const char *workspace)
{
    cJSON *arguments = client_arguments(cli);

    cJSON_DeleteItemFromObjectCaseSensitive(arguments, "path");
    for (const struct cli_given *given = cli->given; given->name; given++)
        if (streq(given->name, "path"))
            json_append_string(json_get(arguments, "paths")
                                   ?: cJSON_AddArrayToObject(arguments, "paths"),
                               given->value);
    return JSON_SET(arguments, {"workspace_id", workspace ? json_string(workspace) : NULL});
}

static long long number_in(const cJSON *object, const char *key)
{
    return (long long)json_get_int(object, key, 0);
}

/* Names come from a workstation, so none gets to act as a control code, or start a line. */
static void end_line(struct buf *text, size_t start)
{
    utf8_mask_controls(text->data + start, text->len - start, "");
    buf_putc(text, '\n');
}

static void put_reasons(struct buf *text, const char *heading, const cJSON *list, long long count)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, list) {
        size_t start = text->len;

        buf_printf(text, "%s %s (%s)", heading, json_get_string(item, "path"),
                   json_get_string(item, "why"));
        end_line(text, start);
    }
    if (count > cJSON_GetArraySize(list))
        buf_printf(text, "%s %lld more\n", heading, count - cJSON_GetArraySize(list));
}

static void put_call(struct buf *text, const cJSON *call)
{
    struct slice command = slice_of(json_get_string(call, "command"));
    const char *tool = json_get_string(call, "tool");

    buf_printf(text, "%s%s", tool ?: "", tool && command.len ? ": " : "");
    size_t start = text->len;
    buf_append(text, utf8_trim_end(slice_head(command, COMMAND_SHOWN_MAX)));
    for (size_t i = start; i < text->len; i++)
        if (text->data[i] == '\n')
            text->data[i] = ' ';
    buf_puts(text, command.len > COMMAND_SHOWN_MAX ? "..." : "");
}

static void add_row(cJSON *rows, const cJSON *checkpoint)
{
    static const char *const counts[][2] = {{"added", "+"}, {"modified", "~"}, {"deleted", "-"}};
    AUTO_BUF struct buf id = {0}, files = {0}, call = {0};
    const cJSON *changed = json_get(checkpoint, "changed"), *name;

    buf_printf(&id, "%lld", number_in(checkpoint, "checkpoint"));
    cJSON_ArrayForEach(name, json_get(checkpoint, "names"))
        buf_printf(&id, " %s", json_as_string(name));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        if (number_in(changed, counts[i][0]))
            buf_printf(&files, "%s%s%lld", files.len ? " " : "", counts[i][1],
                       number_in(changed, counts[i][0]));
    put_call(&call, checkpoint);
    buf_puts(&call, json_get(checkpoint, "includesEarlier") ? " (and earlier ones)" : "");
    JSON_SET(json_append_object(rows), {"id", json_text(buf_slice(&id))},
             {"at", json_format("%.*sZ", TIME_SHOWN_LEN, json_get_string(checkpoint, "at"))},
             {"files", json_text(buf_slice(&files))}, {"call", json_text(buf_slice(&call))});
}

static int print_checkpoints(const cJSON *result, struct error *err)
{
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    AUTO_BUF struct buf unsaved = {0};
    const cJSON *checkpoint;

    cJSON_ArrayForEach(checkpoint, json_get(result, "checkpoints"))
        add_row(rows, checkpoint);
    put_reasons(&unsaved, "Not saved:", json_get(result, "unsaved"),
                number_in(result, "unsavedCount"));
    if (json_get(result, "olderThan"))
        log_line("there are older ones; for those, add --before %lld",
                 number_in(result, "olderThan"));
    return table_print(rows,
                       TABLE_COLUMNS({"CHECKPOINT", "id"}, {"AT", "at"}, {"FILES", "files"},
                                     {"MADE BY", "call"}),
                       err)
               ?: cli_print(buf_slice(&unsaved), err);
}

/* With a diff, it lists only what that leaves out. */
static int print_files(const cJSON *result, struct error *err)
{
    const char *diff = json_get_string(result, "diff");
    AUTO_BUF struct buf text = {0};
    const cJSON *file;

    cJSON_ArrayForEach(file, json_get(result, "files")) {
        const char *remark = json_get_string(file, "noDiff") ?: json_get_string(file, "mode");
        const char *unsaved = json_get_string(file, "unsaved");
        size_t start = text.len;

        if (diff && !remark)
            continue;
        buf_printf(&text, "%-8s  %s", json_get_string(file, "change"),
                   json_get_string(file, "path"));
        if (unsaved || remark)
            buf_printf(&text, " (%s%s)", unsaved ? "not saved: " : "", unsaved ?: remark);
        end_line(&text, start);
    }
    buf_puts(&text, diff ?: "");
    if (json_get(result, "truncated"))
        log_line("this is only a part of %lld changes; narrow it with --path",
                 number_in(result, "count"));
    return cli_print(buf_slice(&text), err);
}

static int run_changes(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = arguments_of(cli, cli->operands[0]), *result = NULL;
    bool lists_files = cli_option(cli, "since") || cli_option(cli, "until") ||
                       cli_option(cli, "path") || cli_option(cli, "diff");

    json_set_int(arguments, "max_bytes", DIFF_MAX);
    if (lists_files && !cli_option(cli, "limit"))
        json_set_int(arguments, "limit", FILES_MAX);
    int r = client_call_tool(cli, "workspace_changes", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    if (json_get_string(result, "note"))
        log_line("%s", json_get_string(result, "note"));
    return (lists_files ? print_files : print_checkpoints)(result, err);
}

const struct cli_verb changes_verb = {
    .name = "changes",
    .operands = "[WORKSPACE]",
    .summary = "List a workspace's checkpoints, or what changed between two.\n"
               "With only --diff or --path, it shows what `berth undo` would take back.",
    .example = "berth changes shop --since 12 --diff",
    .options = CLI_OPTIONS(
        {"since", "CHECKPOINT", "the files that changed after this one", 0},
        {"until", "CHECKPOINT", "and not after this one; alone, what it changed", 0}, OPTION_PATH,
        {"diff", NULL, "show the lines that changed", 0},
        {"limit", "COUNT", "so many checkpoints (20) or files", 'n'},
        {"before", "NUMBER", "only checkpoints older than this, to page back", 0}, CLI_OPTION_JSON),
    .run = run_changes,
};

static int print_undo(const cJSON *result, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    const cJSON *path;

    if (json_get(result, "undid")) {
        buf_puts(&text, "Undid ");
        put_call(&text, json_get(result, "undid"));
    } else {
        buf_printf(&text, "Went back to checkpoint %lld", number_in(result, "backTo"));
    }
    end_line(&text, 0);
    buf_printf(
        &text, "Files restored: %lld. Removed: %lld. Checkpoint %lld has them as they were.\n",
        number_in(result, "restored"), number_in(result, "removed"), number_in(result, "before"));
    cJSON_ArrayForEach(path, json_get(result, "alsoChangedSince")) {
        size_t start = text.len;

        buf_printf(&text, "Also took back later changes to %s", json_as_string(path));
        end_line(&text, start);
    }
    put_reasons(&text, "Not undone:", json_get(result, "notUndone"),
                number_in(result, "notUndoneCount"));
    return cli_print(buf_slice(&text), err);
}

static int run_undo(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = arguments_of(cli, cli->operands[0]), *result = NULL;

    int r = client_call_tool(cli, "workspace_undo", arguments, &result, err)
                ?: cli_option(cli, "json") ? cli_print_json(result, err)
                                           : print_undo(result, err);
    return r ?: json_get(result, "notUndone") ? 1 : 0;
}

const struct cli_verb undo_verb = {
    .name = "undo",
    .operands = "[WORKSPACE]",
    .summary = "Take back what the last call that changed a workspace's files did to them.\n"
               "Undoing again redoes it. The exit status is 1 if some path could not be put back.",
    .example = "berth undo shop --checkpoint 12 --path src",
    .options = CLI_OPTIONS({"checkpoint", "CHECKPOINT", "put all back as it was at this one", 'c'},
                           OPTION_PATH, {"force", NULL, "go ahead although a job is writing", 'f'},
                           CLI_OPTION_JSON),
    .run = run_undo,
};

static int run_checkpoint(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = arguments_of(cli, cli->operands[1]), *result = NULL;

    json_set_string(arguments, "name", cli->operands[0]);
    return client_call_tool(cli, "admin_checkpoint", arguments, &result, err)
               ?: cli_printf(err, "Checkpoint %lld is %s %s.\n", number_in(result, "checkpoint"),
                             cli_option(cli, "remove") ? "no longer named" : "kept as",
                             cli->operands[0]);
}

const struct cli_verb checkpoint_verb = {
    .name = "checkpoint",
    .operands = "NAME [WORKSPACE]",
    .summary = "Name a workspace's present state, so that it is never thinned out.",
    .example = "berth checkpoint before-upgrade shop",
    .options = CLI_OPTIONS({"at", "CHECKPOINT", "name this earlier one instead", 0},
                           {"remove", NULL, "take the name away", 0}),
    .run = run_checkpoint,
};

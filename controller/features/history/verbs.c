/* `berth audit`. */
#include "controller/client/client.h"
#include "controller/features/history/history.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"

#define SUMMARY_MAX 160
#define TIME_SHOWN_LEN 19 /* down to the second */

static void append_summary(struct buf *line, const cJSON *entry)
{
    const cJSON *arguments = json_get(entry, "arguments");
    const cJSON *shown = json_get(entry, "detail") ?: arguments;
    AUTO_BUF struct buf summary = {0};

    if (json_as_bytes(&summary, json_get(arguments, "command")) < 0 && shown && shown->child)
        json_print(&summary, shown);
    buf_append(line, utf8_trim_end(slice_head(buf_slice(&summary), SUMMARY_MAX)));
    if (summary.len > SUMMARY_MAX)
        buf_puts(line, "...");
    if (json_get_string(entry, "error"))
        buf_printf(line, "  => %s", json_get_string(entry, "error"));
}

/* Nothing that a workstation or an assistant wrote gets to act as a control code, or start a line.
 */
static int print_entry(const struct cli *cli, const cJSON *entry, struct error *err)
{
    AUTO_BUF struct buf line = {0}, who = {0}, outcome = {0};

    if (cli_option(cli, "json"))
        return cli_print_json(entry, err);
    buf_puts(&who, json_get_string(entry, "who"));
    if (json_get_string(entry, "client"))
        buf_printf(&who, ":%s", json_get_string(entry, "client"));
    if (json_get(entry, "exitCode"))
        buf_printf(&outcome, "exit %lld", (long long)json_get_int(entry, "exitCode", 0));
    else
        buf_puts(&outcome, json_get_string(entry, "cause") ?: json_get_string(entry, "outcome"));
    buf_printf(&line, "%.*sZ  %-11s  %-14s  %-18s  %-11s  ", TIME_SHOWN_LEN,
               json_get_string(entry, "startedAt"), buf_string(&who),
               json_get_string(entry, "workspace") ?: "-", json_get_string(entry, "tool"),
               buf_string(&outcome));
    append_summary(&line, entry);
    utf8_mask_controls(line.data, line.len, "");
    buf_putc(&line, '\n');
    return cli_print(buf_slice(&line), err);
}

static void note_omissions(const cJSON *page)
{
    const cJSON *first = cJSON_GetArrayItem(json_get(page, "entries"), 0);

    if (json_get_bool(page, "olderOmitted", false))
        log_line("there are older entries; for those, add --before %lld",
                 (long long)json_get_int(first, "id", 0));
    if (json_get_bool(page, "newerOmitted", false))
        log_line("the latest entries are missing until the disk has room for them");
}

static int run_audit(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *query = client_arguments(cli);
    bool follow = cli_option(cli, "follow");
    int r;

    cJSON_DeleteItemFromObjectCaseSensitive(query, "follow");
    do {
        AUTO_JSON cJSON *page = NULL;
        const cJSON *entry;

        r = client_call_tool(cli, "audit_query", query, &page, err);
        note_omissions(page);
        cJSON_ArrayForEach(entry, json_get(page, "entries"))
            r = r ?: print_entry(cli, entry, err);
        json_set_int(query, "after", json_get_int(page, "sequence", 0));
    } while (r == 0 && follow);
    return r;
}

const struct cli_verb audit_verb = {
    .name = "audit",
    .summary = "Show what was done, by whom, and how it came out.",
    .example = "berth audit --workspace shop --since 2h --changes",
    .options = CLI_OPTIONS({"workspace", "WORKSPACE", "only this one, destroyed or not", 'w'},
                           {"tool", "PATTERN", "only these tools, such as 'git_*'", 0},
                           {"who", "WHO", "only http, stdio, cli, dashboard or workstation", 0},
                           {"client", "CLIENT", "only the client that has, or had, this name", 0},
                           {"since", "WHEN", "an age such as 2h, or a UTC date or time", 0},
                           {"changes", NULL, "leave out reads and polls", 0},
                           {"failed", NULL, "only errors, refusals and failed commands", 0},
                           {"limit", "COUNT", "the latest so many (50; at most 1000)", 'n'},
                           {"before", "ID", "only entries older than this one, to page back", 0},
                           {"follow", NULL, "keep printing entries as they end", 'f'},
                           {"json", NULL, "print each whole entry as a line of JSON", 0}),
    .run = run_audit,
};

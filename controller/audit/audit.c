#include "controller/audit/audit.h"

#include "controller/audit/journal.h"
#include "controller/audit/room.h"
#include "controller/auth/principal.h"
#include "controller/base/mask.h"
#include "lib/base/units.h"
#include "lib/mcp/rpc.h"

#define OUTPUT_MAX (2 * KIB)
#define WORD_MAX 256
#define STRANGER_INTERVAL_MS 1000

static cJSON *json_time(int64_t ms)
{
    char text[UNITS_TEXT_SIZE];

    return json_string(units_format_time(ms, text));
}

static void set_workspace(cJSON *entry, const struct record *workspace)
{
    if (!workspace)
        return;
    json_set_string(entry, "workspaceId", workspace->id);
    json_set_string(entry, "workspace", workspace->name);
}

static cJSON *new_entry(const struct audit_event *event)
{
    cJSON *entry = JSON_OF(
        {"startedAt", json_time(event->started_at ?: wall_ms())}, {"who", json_string(event->who)},
        {"client", slice_of(event->client).len ? json_string(event->client) : NULL},
        {"tool", mask_text(slice_of(event->action), WORD_MAX)});

    set_workspace(entry, event->workspace);
    if (event->arguments.len)
        json_set(entry, "arguments", mask_json(event->arguments));
    json_set_string(entry, "outcome", "running");
    return entry;
}

static void copy_string(cJSON *entry, const char *key, struct slice value, size_t max)
{
    AUTO_BUF struct buf text = {0};

    if (json_unquote(&text, value) == 0 && text.len)
        json_set(entry, key, mask_text(buf_slice(&text), max));
}

/* Takes only these members, and each only if it has the right type: an agent wrote them. */
static void copy_run(cJSON *entry, struct slice run)
{
    static const struct {
        const char *key;
        size_t max;
    } strings[] = {{"stdout", OUTPUT_MAX},
                   {"stderr", OUTPUT_MAX},
                   {"error", OUTPUT_MAX},
                   {"cause", WORD_MAX},
                   {"jobId", WORD_MAX}};
    struct slice key, value;
    int64_t code;

    while (json_next(&run, &key, &value)) {
        for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
            if (json_string_is(key, strings[i].key))
                copy_string(entry, strings[i].key, value, strings[i].max);
        if (json_string_is(key, "exitCode") &&
            slice_to_int(value, INT32_MIN, INT32_MAX, &code) == 0)
            json_set_int(entry, "exitCode", code);
        if (json_string_is(key, "timedOut"))
            json_set_bool(entry, "timedOut", slice_is(value, "true"));
        if (json_string_is(key, "running") && slice_is(value, "true"))
            json_set_string(entry, "outcome", "background");
    }
}

static void add_result(cJSON *entry, struct slice result)
{
    AUTO_BUF struct buf text = {0};

    /* What was read is not kept: it can be large, and it changed nothing. */
    if (json_get(entry, "readOnly") && !slice_ends_with(result, TOOL_FAILED_ENDING))
        return;
    if (rpc_tool_result_text(result, &text))
        json_set_string(entry, "outcome", "error");
    if (json_kind(buf_slice(&text)) == JSON_OBJECT)
        copy_run(entry, buf_slice(&text));
    else if (text.len)
        json_set(entry, "stdout", mask_text(buf_slice(&text), OUTPUT_MAX));
}

static void finish(cJSON *entry, const struct audit_event *event)
{
    AUTO_BUF struct buf detail = {0};

    json_set(entry, "finishedAt", json_time(wall_ms()));
    json_set_string(entry, "outcome", event->refused ? "refused" : event->error ? "error" : "ok");
    if (event->error)
        json_set(entry, "error", mask_text(slice_of(event->error), OUTPUT_MAX));
    if (event->detail && json_print(&detail, event->detail) == 0)
        json_set(entry, "detail", mask_json(buf_slice(&detail)));
    add_result(entry, event->result);
    journal_write(entry);
}

void audit_record(const struct audit_event *event)
{
    AUTO_JSON cJSON *entry = new_entry(event);

    finish(entry, event);
}

void audit_record_stranger(const char *reason)
{
    static int64_t next, passed_over;

    if (now_ms() < next) {
        passed_over++;
        return;
    }
    next = now_ms() + STRANGER_INTERVAL_MS;

    AUTO_JSON cJSON *detail =
        JSON_OF({"refusedSinceLastEntry", json_int(TAKE_VALUE(passed_over, 0))});
    audit_record(&(struct audit_event){
        .who = "http", .action = "connect", .detail = detail, .error = reason, .refused = true});
}

int audit_admit(const struct mcp_request *request, struct error *err)
{
    static bool has_said_so;

    if (principal_is_owner(request))
        return 0;
    int r = audit_room_check(err);
    if (!TAKE_VALUE(has_said_so, r < 0) && r < 0)
        audit_record(&(struct audit_event){.who = principal_of(request)->via,
                                           .client = principal_of(request)->client,
                                           .action = "tools/call",
                                           .error = err->message,
                                           .refused = true});
    return r;
}

void audit_record_job_end(const struct record *workspace, struct slice event)
{
    AUTO_JSON cJSON *entry = new_entry(
        &(struct audit_event){.who = "workstation", .action = "job_ended", .workspace = workspace});

    copy_string(cJSON_AddObjectToObject(entry, "arguments"), "command",
                json_member(event, "command"), OUTPUT_MAX);
    copy_run(entry, event);
    if (json_get(entry, "jobId"))
        finish(entry, &(struct audit_event){0});
}

void audit_begin(struct mcp_request *request, const struct tool *tool, struct slice arguments)
{
    cJSON *entry = new_entry(&(struct audit_event){.who = principal_of(request)->via,
                                                   .client = principal_of(request)->client,
                                                   .action = tool->name,
                                                   .arguments = arguments});

    if (tool->hints & TOOL_READ_ONLY)
        json_set_bool(entry, "readOnly", true);
    request->attachment = entry;
}

void audit_started(const struct mcp_request *request, const struct record *workspace)
{
    cJSON *entry = request->attachment;

    if (!entry)
        return;
    set_workspace(entry, workspace);
    if (!json_get(entry, "readOnly"))
        journal_write(entry);
}

void audit_note(const struct mcp_request *request, const char *key, cJSON *value)
{
    if (request->attachment)
        json_set(request->attachment, key, value);
    else
        cJSON_Delete(value);
}

void audit_end(struct mcp_request *request, const char *error)
{
    AUTO_JSON cJSON *entry = TAKE_PTR(request->attachment);

    if (entry)
        finish(entry, &(struct audit_event){.result = buf_slice(&request->result), .error = error});
}

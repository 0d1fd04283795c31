/*
 * The audit trail: who did what, when, and how it came out. It lies in the data folder, outside
 * everything that a workstation mounts. Whatever is recorded is bounded, with secrets masked.
 *
 * An entry survives the controller's death as soon as it is made. Recording never fails a call,
 * or a full disk would keep `rm` from running; what must not happen unrecorded follows it
 * with journal_sync.
 */
#pragma once

#include "controller/base/record.h"
#include "lib/mcp/tool.h"

/* Only `who` and `action` are required. */
struct audit_event {
    const char *who;    /* a caller's `via`, or "workstation" */
    const char *action; /* a tool's name, or a name in the same style */
    const struct record *workspace;
    struct slice arguments; /* JSON text */
    struct slice result;    /* a tool's result, as JSON text */
    const cJSON *detail;
    const char *error;
    bool refused; /* the error came before anything was tried */
    int64_t started_at;
    const char *client; /* a caller's `client` */
};

void audit_record(const struct audit_event *event);

/* For those who are not let in. At most one a second is recorded, with a count of the rest. */
void audit_record_stranger(const char *reason);

/*
 * Before any call: fails while the trail has no room (room.h), for all but the owner. Only the
 * first such refusal is recorded.
 */
int audit_admit(const struct mcp_request *request, struct error *err);

/* What an agent says of a job's end. Saying it twice records it once. */
void audit_record_job_end(const struct record *workspace, struct slice event);

/*
 * A call, recorded before it acts and again when it ends. The entry travels as the request's
 * attachment. `error` is NULL if the request holds a tool's result.
 */
void audit_begin(struct mcp_request *request, const struct tool *tool, struct slice arguments);
void audit_started(const struct mcp_request *request, const struct record *workspace);
void audit_note(const struct mcp_request *request, const char *key, cJSON *value); /* takes it */
void audit_end(struct mcp_request *request, const char *error);

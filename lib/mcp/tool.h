/*
 * Tools. One constant descriptor says all there is to know about each: tools/list, the argument
 * checks and the reference page derive from it. Each program has one table of descriptors.
 *
 * A handler runs in a fiber of its own, with arguments that have already been checked. It adds
 * fields to call->result, or fails by the error rule; either way the reply is made for it. A
 * handler that fails after adding blocks is answered with those, marked as an error. One that
 * relays another server's result writes it to call->request->result itself.
 */
#pragma once

#include "lib/mcp/mcp.h"

/* Chat clients give up at about 60 s, so by default no call waits longer than this. */
#define TOOL_WAIT_SECONDS 45
#define TOOL_WAIT_SECONDS_MAX 900

/* In a call's _meta: how much of that was used up on the way, as by starting the workstation. */
#define TOOL_SPENT_KEY "berth/spentMs"

/* A call reaches its tool with at least this left, so that a quick command still gets to end. */
#define TOOL_WAIT_LEFT_MIN_MS 1000

/* In a call's _meta: words for the result's `notice` field, such as that a workspace was woken. */
#define TOOL_NOTICE_KEY "berth/notice"

/* In a call's _meta, asks for this member in the result: whether /output has anything new. */
#define TOOL_FRESH_KEY "berth/freshOutput"

/* In a call's _meta: sets one client's request keys apart from another's. */
#define TOOL_CLIENT_KEY "berth/client"

enum param_type {
    PARAM_STRING, /* without NULs; when optional, "" means absent */
    PARAM_BYTES,  /* a string that may be empty or hold NULs */
    PARAM_INT,
    PARAM_NUMBER,
    PARAM_BOOL,
    PARAM_STRINGS,    /* an array of strings without NULs */
    PARAM_STRING_MAP, /* an object of them */
    PARAM_OBJECT,     /* any object */
    PARAM_FILE,       /* a file that was attached in ChatGPT: an object with a download_url */
    PARAM_RECORDS,    /* an array of objects with the members in `fields` */
};

struct param {
    const char *name;
    enum param_type type;
    const char *description;
    bool required;
    bool routing;               /* read by the controller; not listed by an agent on its own */
    bool unlisted;              /* accepted, but of no use to a caller */
    int since;                  /* as for a tool */
    const char *const *choices; /* the strings allowed */
    double min, max;            /* the range allowed; a max of 0 means none */
    const struct param *fields;
};

#define PARAMS(...) ((const struct param[]){__VA_ARGS__, {0}})
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Nearly every tool has it, so the server's instructions describe it once. */
#define PARAM_WORKSPACE_ID                                                                         \
    {                                                                                              \
        .name = "workspace_id", .type = PARAM_STRING, .routing = true                              \
    }

/* MCP's annotations. A read-only tool needs no confirmation, and a read-only client may call it. */
enum tool_hints {
    TOOL_READ_ONLY = 1,
    TOOL_DESTRUCTIVE = 2,
    TOOL_IDEMPOTENT = 4,
    TOOL_OPEN_WORLD = 8,
};

/* Who sees a tool and may call it, where a controller stands in front. */
enum tool_access {
    TOOL_FOR_ASSISTANTS, /* and for the owner, as every tool is */
    TOOL_FOR_OWNER,
    TOOL_FOR_WORKSTATIONS_TOO,
};

struct call;

struct tool {
    const char *name;
    const char *group; /* the owner enables tools by group */
    const char *description;
    unsigned hints;
    enum tool_access access;
    const char *enabled_by; /* a setting without which only the owner may call it */
    int since;              /* the first version of the agent's protocol to have it, if not 1 */
    bool unlisted;          /* answers, but is left out of tools/list */
    const struct param *params;
    int (*run)(struct call *call, struct error *err);
};

struct call {
    const struct tool *tool;
    struct mcp_request *request;
    cJSON *args;
    cJSON *result; /* an empty object, which the handler may also replace */
    cJSON *blocks; /* further content; a call that leaves `result` empty returns these alone */
    struct buf *byte_args;
};

/* The entry for tools/list. `routed` says whether a controller stands in front. */
cJSON *tool_describe(const struct tool *tool, bool routed);

/* Checks `args` against `params`, and turns "30", "false" and null into what they mean. */
int tool_check_args(const struct param *params, cJSON *args, struct error *err);

/* Takes out of `args` those that the tool lacks and can safely ignore. Lists them in `names`, but
 * for a known client's own. */
void tool_drop_extras(const struct tool *tool, cJSON *args, struct buf *names);

/*
 * For passing a tools/call on: its params, less the arguments that a known client adds for itself
 * and that the tool's input `schema` does not list. The result may lie in `copy`.
 */
struct slice tool_without_client_arguments(struct slice params, struct slice schema,
                                           struct buf *copy);

/* The tool that a tools/call names, in a table that ends with NULL. */
int tool_find(const struct tool *const *table, struct mcp_request *request,
              const struct tool **tool, struct error *err);

/* Answers a tools/call. A tool's failure is a result too, so this has no failure of its own. */
void tool_run(const struct tool *tool, struct mcp_request *request);

/* Answer a tools/call without a handler: with a result, or with one marked isError. */
void tool_reply(struct mcp_request *request, const cJSON *result);
void tool_refuse(struct mcp_request *request, const char *message);

/* Every failure that Berth writes ends alike, so that a large result need not be read to tell. */
#define TOOL_FAILED_ENDING ",\"isError\":true}"
bool tool_has_failed(const struct mcp_request *request);

/* For a router: a non-negative number in unchecked arguments, read as the check would read it. */
double tool_peek_number(struct slice arguments, const char *name, double fallback);

/* Shortens a wait so that the whole call lasts no longer than 45 s, or than `wanted_ms` if more. */
int64_t tool_wait_ms(const struct mcp_request *request, int64_t wanted_ms);

/* An absent argument gives the fallback, NULL, false or SLICE_NONE. Values last for the call. */
bool arg_given(const struct call *call, const char *name);
const char *arg_string(const struct call *call, const char *name);
struct slice arg_bytes(const struct call *call, const char *name);
int64_t arg_int(const struct call *call, const char *name, int64_t fallback);
double arg_number(const struct call *call, const char *name, double fallback);
bool arg_bool(const struct call *call, const char *name);

/* Takes `result`, in place of the call's own. */
void call_set_result(struct call *call, cJSON *result);
void call_add_text(struct call *call, struct slice text);
void call_add_image(struct call *call, const char *mime_type, struct slice bytes);

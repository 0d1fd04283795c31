#include "controller/workspace/status.h"

#include "controller/workspace/boundary.h"
#include "controller/workspace/lifecycle.h"

#define ANSWER_TIMEOUT_SECONDS 3
#define INQUIRIES_AT_ONCE 32
#define JOINS_AT_ONCE 8 /* each takes an exec, and all would be late in a crowd */
#define PROBLEMS_MAX 8
#define WORD_MAX 32
#define DETAILS_MAX 64
#define DETAIL_TEXT_MAX 512

struct inquiry {
    struct workspace *workspace;
    cJSON *entry;
    bool in_detail;
};

static void copy_bytes(cJSON *entry, const cJSON *account, const char *name, const char *part,
                       const char *whole)
{
    const cJSON *theirs = json_get(account, name);

    if (!theirs)
        return;
    cJSON *ours = json_get(entry, name) ?: cJSON_AddObjectToObject(entry, name);
    json_set_int(ours, part, MAX(json_get_int(theirs, part, 0), 0));
    json_set_int(ours, whole, MAX(json_get_int(theirs, whole, 0), 0));
}

static void copy_word(cJSON *entry, const char *name, const char *word)
{
    json_set_text(entry, name, slice_head(slice_of(word ?: "unknown"), WORD_MAX));
}

static void add_problem(cJSON *problems, const char *part, const char *reason)
{
    AUTO_FREE char *line =
        xasprintf("%.*s: %.*s", SLICE_ARG(slice_of(part)), SLICE_ARG(slice_of(reason)));

    if (cJSON_GetArraySize(problems) < PROBLEMS_MAX)
        json_append_string(problems, line);
}

static int count_services(const cJSON *account, cJSON *problems)
{
    const cJSON *service;
    int running = 0;

    cJSON_ArrayForEach(service, json_get(account, "services")) {
        const char *state = json_get_string(service, "state");
        AUTO_FREE char *part = xasprintf("service %s", json_get_string(service, "name") ?: "");

        running += streq(state, "running") || streq(state, "starting");
        if (streq(state, "failed") || streq(state, "invalid") || streq(state, "restarting"))
            add_problem(problems, part, state);
    }
    return running;
}

static void summarise(cJSON *entry, const cJSON *account, cJSON *problems)
{
    const cJSON *part;

    copy_word(entry, "agentVersion", json_get_string(account, "agentVersion"));
    copy_word(entry, "docker", json_get_string(json_get(account, "docker"), "state"));
    copy_bytes(entry, account, "memory", "usedBytes", "limitBytes");
    copy_bytes(entry, account, "disk", "freeBytes", "totalBytes");
    if (json_get(json_get(account, "disk"), "usedBytes"))
        copy_bytes(entry, account, "disk", "usedBytes", "limitBytes");
    json_set_int(entry, "jobs",
                 cJSON_GetArraySize(json_get(account, "jobs")) +
                     json_get_int(account, "jobsNotShown", 0));
    cJSON_ArrayForEach(part, json_get(account, "degraded"))
        add_problem(problems, json_get_string(part, "part"), json_get_string(part, "reason"));
    json_set_int(entry, "services", count_services(account, problems));
}

/* Of the objects in an agent's list, those strings that `keys` names. The first must be there. */
static cJSON *copy_details(const cJSON *list, const char *const *keys)
{
    cJSON *copies = cJSON_CreateArray();
    const cJSON *item;

    cJSON_ArrayForEach(item, list) {
        if (!json_get_string(item, *keys) || cJSON_GetArraySize(copies) == DETAILS_MAX)
            continue;
        cJSON *copy = json_append_object(copies);
        for (const char *const *key = keys; *key; key++)
            json_set_text(copy, *key,
                          slice_head(slice_of(json_get_string(item, *key) ?: ""), DETAIL_TEXT_MAX));
    }
    return copies;
}

static void add_details(cJSON *entry, const cJSON *account)
{
    static const char *const of_job[] = {"jobId", "command", "startedAt", NULL};
    static const char *const of_service[] = {"name", "state", "reason", NULL};

    JSON_SET(entry, {"runningJobs", copy_details(json_get(account, "jobs"), of_job)},
             {"serviceStates", copy_details(json_get(account, "services"), of_service)});
}

static void add_boundary(cJSON *entry, struct workspace *workspace)
{
    struct runtime in_force = boundary_in_force(workspace);
    AUTO_FREE char *boundary = boundary_describe(&workspace->record, &in_force);

    json_set_string(entry, "boundary", boundary);
}

static void add_account(cJSON *entry, struct workspace *workspace, bool in_detail)
{
    cJSON *problems = cJSON_AddArrayToObject(entry, "problems");
    AUTO_JSON cJSON *account = NULL;
    struct error err;
    SCOPED_TIMEOUT(ANSWER_TIMEOUT_SECONDS * 1000);

    int r = (workspace->link.up ? 0 : workspace_join(workspace, &err))
                ?: status_ask(workspace, STATUS_BRIEF, &account, &err);
    if (r == -ETIMEDOUT)
        error_format(&err, 0, "no answer in %d s; if that goes on, stop the workspace",
                     ANSWER_TIMEOUT_SECONDS);
    if (r < 0)
        add_problem(problems, "agent", err.message);
    else
        summarise(entry, account, problems);
    if (r == 0 && in_detail)
        add_details(entry, account);
}

static void inquire(void *argument)
{
    AUTO_FREE struct inquiry *inquiry = argument;

    if (streq(json_get_string(inquiry->entry, "container_status"), "running"))
        add_account(inquiry->entry, inquiry->workspace, inquiry->in_detail);
    add_boundary(inquiry->entry, inquiry->workspace);
    workspace_let_go(inquiry->workspace);
}

void usage_add(cJSON *list, bool in_detail)
{
    AUTO_GROUP struct fiber_group inquiries = {0}, joins = {0};
    cJSON *entry;

    cJSON_ArrayForEach(entry, list) {
        struct workspace *workspace = workspace_by_id(json_get_string(entry, "id"));

        if (!workspace)
            continue;
        FEATURES_TELL(describe, workspace, VIEW_USAGE, entry);
        if (in_detail && workspace->record.kind != KIND_ATTACHED)
            json_set_string(entry, "network", network_names[workspace->record.network]);

        struct inquiry *inquiry = NEW(struct inquiry);
        *inquiry = (struct inquiry){workspace_ref(workspace), entry, in_detail};
        bool must_join = !workspace->link.up && workspace->record.state == WORKSPACE_RUNNING;
        fiber_start(must_join ? &joins : &inquiries, inquire, inquiry);
        if (fiber_group_wait(&joins, JOINS_AT_ONCE - 1) < 0 ||
            fiber_group_wait(&inquiries, INQUIRIES_AT_ONCE - 1) < 0)
            return;
    }
    fiber_group_wait(&joins, 0);
    fiber_group_wait(&inquiries, 0);
}

/* What `berth secret` asks of the controller, for the secrets that workspaces use. */
#include "controller/audit/audit.h"
#include "controller/features/secrets/authority.h"
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/process/masker.h"
#include "controller/features/secrets/secrets.h"
#include "controller/workspace/lifecycle.h"

static bool is_for_all(const cJSON *grant)
{
    return streq(json_get_string(grant, "scope"), GRANT_FOR_ALL);
}

/* NULL if it is for all. */
static struct workspace *workspace_of_grant(const cJSON *grant)
{
    return workspace_by_id(json_get_string(grant, "scope"));
}

static void show(const cJSON *grant, cJSON *shown)
{
    const struct workspace *workspace = workspace_of_grant(grant);

    JSON_SET(shown, {"name", cJSON_Duplicate(json_get(grant, "name"), true)},
             {"store", cJSON_Duplicate(json_get(grant, "store"), true)},
             {"hosts", cJSON_Duplicate(json_get(grant, "hosts"), true)},
             {"all", json_bool(is_for_all(grant))},
             {"workspace", workspace ? json_string(workspace->record.name) : NULL},
             {"workspaceId", workspace ? json_string(workspace->record.id) : NULL});
}

static void add_note(cJSON *result, const char *format, ...) PRINTF(2);
static void add_note(cJSON *result, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *note = xvasprintf(format, args);
    va_end(args);
    json_append_string(json_get(result, "notes") ?: cJSON_AddArrayToObject(result, "notes"), note);
}

/* Values come first: once that is done, nothing old can be sent, whatever else fails. */
static void apply(const cJSON *grant, cJSON *result)
{
    AUTO_WORKSPACE struct workspace *only =
        workspace_of_grant(grant) ? workspace_ref(workspace_of_grant(grant)) : NULL;
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    struct error err;

    carried_renew();
    for (size_t i = 0; all[i]; i++)
        if ((!only || all[i] == only) && placeholders_send(all[i], &err) < 0)
            add_note(result, "It is not in force in %s: %s.", all[i]->record.name, err.message);
    if (FEATURES_ASK(apply_fence, only, &err) < 0)
        add_note(result, "It is not yet in force: %s.", err.message);
}

static int find_workspace(const struct mcp_request *request, const char *name,
                          struct workspace **workspace, struct error *err)
{
    int r = workspace_resolve(principal_of(request), name, WORKSPACE_MUST_EXIST, workspace, err);

    if (r == 0 && (*workspace)->record.kind != KIND_WORKSPACE)
        return error_set(err, EINVAL, "%s %s", name,
                         (*workspace)->record.kind == KIND_ATTACHED
                             ? "is an attached machine, whose connections do not pass through Berth"
                             : "keeps nothing, so it has only the secrets that are set with --all");
    return r;
}

static void record_setting(const struct mcp_request *request, cJSON *params,
                           const struct workspace *workspace, const char *error)
{
    AUTO_JSON UNUSED cJSON *value = cJSON_DetachItemViaPointer(params, json_get(params, "value"));
    AUTO_BUF struct buf arguments = {0};

    if (error) /* a name that was refused may be a key in the wrong place */
        cJSON_DeleteItemFromObjectCaseSensitive(params, "name");
    json_print(&arguments, params);
    audit_record(&(struct audit_event){principal_of(request)->via, "secret_set",
                                       workspace ? &workspace->record : NULL, buf_slice(&arguments),
                                       .error = error});
}

/* {name, hosts, value}, and either `workspace` or `all` */
int owner_set_secret(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *grant = NULL, *result = cJSON_CreateObject();
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    SCOPED_SHIELD(); /* what is stored must be in force */

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    const char *where = json_get_string(params, "workspace"),
               *value = json_get_string(params, "value");
    bool is_short = slice_of(value).len < MASKED_LENGTH_MIN;
    if (!where == !json_get_bool(params, "all", false))
        return error_set(err, EINVAL, "a secret is either for one workspace or for all");

    r = where ? find_workspace(request, where, &workspace, err) : 0;
    r = r ?: authority_certificate(&(const char *){NULL}, err);
    r = r
            ?: grant_set(workspace ? workspace->record.id : GRANT_FOR_ALL,
                         json_get_string(params, "name") ?: "", json_get(params, "hosts"), value,
                         &grant, err);
    record_setting(request, params, workspace, r < 0 ? err->message : NULL);
    if (r < 0)
        return r;

    show(grant, result);
    if (is_short)
        add_note(result, "It is too short to be masked if a host repeats it.");
    if (workspace && grants_obstacle(&workspace->record))
        add_note(result, "It has no effect while %s %s.", workspace->record.name,
                 grants_obstacle(&workspace->record));
    apply(grant, result);
    return json_print(&request->result, result);
}

static int run_list(struct call *call, UNUSED struct error *err)
{
    AUTO_JSON cJSON *grants = grants_list();
    cJSON *list = cJSON_CreateArray();
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        show(grant, json_append_object(list));
    call_set_result(call, list);
    return 0;
}

const struct tool admin_secrets_tool = {
    .name = "admin_secrets",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .run = run_list,
};

/* A workspace that is destroyed keeps its secrets until it is pruned, so it can be named here. */
static bool is_meant(const cJSON *grant, const struct call *call)
{
    const struct workspace *workspace = workspace_of_grant(grant);
    const char *where = arg_string(call, "workspace");

    return streq(json_get_string(grant, "name"), arg_string(call, "name")) &&
           (!where || (workspace && record_answers_to(&workspace->record, where))) &&
           (!json_get_bool(call->args, "all", false) || is_for_all(grant));
}

static int run_remove(struct call *call, struct error *err)
{
    AUTO_JSON cJSON *grants = grants_list();
    const char *name = arg_string(call, "name");
    const cJSON *grant, *found = NULL;
    SCOPED_SHIELD();

    cJSON_ArrayForEach(grant, grants) {
        if (!is_meant(grant, call))
            continue;
        if (found)
            return error_set(err, EINVAL,
                             "there are several secrets %s; choose with --all, or --workspace and "
                             "a name or an id from `berth secret ls --json`",
                             name);
        found = grant;
    }
    if (!found)
        return error_set(err, ENOKEY, "there is no such secret %s; see `berth secret ls`", name);
    int r = grant_remove(found, err);
    if (r == 0)
        apply(found, call->result);
    return r;
}

const struct tool admin_secret_remove_tool = {
    .name = "admin_secret_remove",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({"name", PARAM_STRING, .required = true}, {"workspace", .type = PARAM_STRING},
                     {"all", .type = PARAM_BOOL}),
    .run = run_remove,
};

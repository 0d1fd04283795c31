/* Which servers an assistant, or a program in a workstation, may attach without the owner. */
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/registry.h"
#include "controller/workspace/workspace.h"

/* Any header or query may identify the owner, whatever it is called. */
static bool has_credentials(const struct registration *registration)
{
    const cJSON *spec = registration->spec;

    return cJSON_GetArraySize(json_get(spec, "headers")) ||
           strpbrk(json_get_string(spec, "url"), "?$") || oauth_has_grant(registration);
}

const char *consent_needed(const struct registration *registration)
{
    if (registration->dynamic)
        return NULL;
    if (!json_get_string(registration->spec, "url"))
        return "runs on the owner's machine";
    if (has_credentials(registration))
        return "has the owner's credentials";
    if (json_get_bool(registration->spec, "skipSsrfCheck", false))
        return "may be on the owner's machine or private network";
    return NULL;
}

int consent_check(const struct registration *registration, const char *workspace_id,
                  struct error *err)
{
    const struct workspace *workspace = workspace_id ? workspace_find(workspace_id) : NULL;
    const char *name = registration->name, *reason = consent_needed(registration);

    if (!reason)
        return 0;
    AUTO_FREE char *only_here = workspace ? xasprintf(", or `berth mcp load %s --sandbox %s` for "
                                                      "this one alone",
                                                      name, workspace->record.name)
                                          : NULL;
    return error_set(err, EPERM,
                     "%s %s, so the owner must allow it, by running `berth mcp set %s --dynamic` "
                     "for every workspace%s",
                     name, reason, name, only_here ?: "");
}

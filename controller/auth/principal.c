#include "controller/auth/principal.h"

#include "controller/base/settings.h"

bool principal_sees_tool(const struct principal *principal, const struct tool *tool)
{
    switch (principal->role) {
    case ROLE_OWNER:
        return true;
    case ROLE_ASSISTANT:
        return tool->access != TOOL_FOR_OWNER && (settings_list_has(settings.tools, "all") ||
                                                  settings_list_has(settings.tools, tool->group));
    case ROLE_WORKSTATION:
        return tool->access == TOOL_FOR_WORKSTATIONS_TOO;
    }
    return false;
}

static bool is_on(const char *name)
{
    FOR_EACH_SETTING(setting)
        if (streq(setting->name, name))
            return streq(settings_value(setting), "true");
    return false;
}

int principal_check_tool(const struct principal *principal, const struct tool *tool,
                         struct error *err)
{
    if (!principal_sees_tool(principal, tool))
        return error_set(err, EPERM, "this client may not use %s", tool->name);
    if (tool->enabled_by && principal->role != ROLE_OWNER && !is_on(tool->enabled_by))
        return error_set(err, EPERM, "the owner has turned %s off (%s)", tool->name,
                         tool->enabled_by);
    return 0;
}

bool principal_sees_workspace(const struct principal *principal, const struct record *record)
{
    return !*principal->confined_to || record_answers_to(record, principal->confined_to);
}

/* Ids can be guessed, and the result of one of the owner's tools may hold the token. */
bool principal_sees_job_of(const struct principal *principal, const struct principal *starter)
{
    return principal->role >= starter->role &&
           (!*principal->confined_to || streq(principal->confined_to, starter->confined_to));
}

int principal_refuse_workspace(const struct principal *principal, struct error *err)
{
    return error_set(err, EPERM, "this client may use only the workspace %s",
                     principal->confined_to);
}

#include "controller/auth/principal.h"

#include "controller/auth/grant.h"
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

bool principal_is_offered(const struct principal *principal, const struct tool *tool)
{
    return principal_sees_tool(principal, tool) &&
           (!principal->read_only || tool->hints & TOOL_READ_ONLY);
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
    if (!principal_is_offered(principal, tool))
        return error_set(err, EPERM, "the owner lets this client only read, so it may not use %s",
                         tool->name);
    if (tool->enabled_by && principal->role != ROLE_OWNER && !is_on(tool->enabled_by))
        return error_set(err, EPERM, "the owner has turned %s off (%s)", tool->name,
                         tool->enabled_by);
    return principal_check_not_revoked(principal, err);
}

int principal_check_not_revoked(const struct principal *principal, struct error *err)
{
    if (*principal->grant && !grant_exists(principal->grant))
        return error_set(err, EACCES, "the owner has revoked this client's access");
    return 0;
}

int principal_check_image(const struct principal *principal, const char *image, struct error *err)
{
    bool owner_has_chosen = !settings_list_has(settings.allowed_images, "*");

    if (principal_is_guest(principal) && !owner_has_chosen && !streq(image, settings.image))
        return error_set(err, EPERM,
                         "this client may use only the default image, unless the owner lists "
                         "others in BERTH_ALLOWED_IMAGES; leave out image");
    return 0;
}

bool principal_is_given(const struct principal *principal, struct slice name)
{
    AUTO_FREE char *wanted = slice_to_string(name);
    struct slice given;

    for (struct slice rest = slice_of(principal->confined_to); slice_split(&rest, ',', &given);)
        if (wanted && slice_is_any_case(given, wanted))
            return true;
    return !*principal->confined_to;
}

const char *principal_only_workspace(const struct principal *principal)
{
    return *principal->confined_to && !strchr(principal->confined_to, ',') ? principal->confined_to
                                                                           : NULL;
}

/* Those with no grant share one set, which a confined one is kept out of. */
bool principal_has_sandboxes(const struct principal *principal)
{
    return *principal->grant || !*principal->confined_to;
}

bool principal_sees_workspace(const struct principal *principal, const struct record *record)
{
    if (record_is_spare(record))
        return false;
    if (record->kind == KIND_SANDBOX && principal->role == ROLE_ASSISTANT)
        return principal_has_sandboxes(principal) && streq(record->grant, principal->grant);
    return principal_is_given(principal, slice_of(record->name)) ||
           principal_is_given(principal, slice_of(record->id));
}

/* Ids can be guessed, and the result of one of the owner's tools may hold a token. */
bool principal_sees_job_of(const struct principal *principal, const struct principal *starter)
{
    return principal->role >= starter->role &&
           (principal->role == ROLE_OWNER || streq(principal->grant, starter->grant)) &&
           (!*principal->confined_to || streq(principal->confined_to, starter->confined_to));
}

int principal_refuse_workspace(const struct principal *principal, struct error *err)
{
    return error_set(err, EPERM, "this client may use only the workspace%s %s",
                     principal_only_workspace(principal) ? "" : "s", principal->confined_to);
}

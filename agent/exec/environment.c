#include "agent/exec/environment.h"
#include "agent/exec/profile.h"
#include "agent/settings.h"
#include "lib/protocol/control.h"

#include <envz.h>
#include <stdio.h>
#include <sys/stat.h>

/* These outrank the profile: an editor that the user likes would still hang a job. */
static const char *const unattended[] = {
    "TERM=dumb",
    "PAGER=cat",
    "GIT_PAGER=cat",
    "MANPAGER=cat",
    "EDITOR=false",
    "VISUAL=false",
    "GIT_EDITOR=true",
    "GIT_TERMINAL_PROMPT=0",
    "DEBIAN_FRONTEND=noninteractive",
    "PYTHONUNBUFFERED=1",
    NULL,
};
static const char *const attended[] = {"TERM=xterm-256color", NULL};

static cJSON *defaults, *overrides;

/* The first value that is offered for a name is the one that stays. */
static void offer(struct buf *list, size_t rivals_len, const char *entry)
{
    if (!envz_entry(list->data, rivals_len, entry))
        buf_add_string(list, slice_of(entry));
}

static void offer_all(struct buf *list, const cJSON *variables)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, variables)
        if (json_as_string(each) && !envz_entry(list->data, list->len, each->string))
            buf_printf(list, "%s=%s%c", each->string, json_as_string(each), '\0');
}

int environment_build(enum environment_mode mode, const cJSON *overlay, char ***envp,
                      struct error *err)
{
    AUTO_BUF struct buf list = BUF_LIMITED(2 * PROFILE_EXPORTS_MAX);
    const cJSON *variable;
    struct slice entry, exported;

    int r = profile_refresh(&exported);
    if (r < 0)
        return error_sys(err, r, "stopped while reading the login profile");
    cJSON_ArrayForEach(variable, overlay) {
        const char *name = variable->string ?: "", *value = json_as_string(variable);

        if (!*name || strchr(name, '=') || !value)
            return error_set(err, EINVAL,
                             "env: \"%.*s\" needs a name without \"=\", and a string as its value",
                             SLICE_ARG(slice_of(name)));
        buf_printf(&list, "%s=%s%c", name, value, '\0');
    }
    for (const char *const *fixed = mode == ENVIRONMENT_TERMINAL ? attended : unattended; *fixed;
         fixed++)
        offer(&list, list.len, *fixed);
    offer_all(&list, overrides);

    /* The profile's names are distinct already, so each is compared with the few above alone. */
    for (size_t few = list.len; slice_split(&exported, '\0', &entry);)
        offer(&list, few, entry.data);
    offer_all(&list, defaults);
    r = buf_check(&list, "the environment", err);
    if (r == 0)
        *envp = buf_to_vector(&list);
    return r;
}

void environment_set_default(const char *name, const char *value)
{
    json_set_string(defaults = defaults ?: cJSON_CreateObject(), name, value);
}

void environment_set_overrides(const cJSON *variables)
{
    cJSON_Delete(overrides);
    overrides = cJSON_IsObject(variables) ? cJSON_Duplicate(variables, true) : NULL;
}

bool environment_is_berths(const char *entry)
{
    AUTO_FREE char *name = slice_to_string(SLICE(entry, strcspn(entry, "=")));

    return json_get_string(overrides, name) || json_get_string(defaults, name);
}

int environment_folder(const char *cwd, const char *home, char path[PATH_MAX], struct error *err)
{
    const char *base = settings.workspace_dir, *rest = cwd ?: "";

    if (*rest == '/') {
        base = "";
    } else if (streq(rest, "~") || skip_prefix(rest, "~/")) {
        base = home ?: "";
        rest += rest[1] ? 2 : 1;
    }
    if (snprintf(path, PATH_MAX, "%s%s%s", base, *base && *rest ? "/" : "", rest) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "cwd is longer than a path can be");
    return 0;
}

bool environment_which(char *const *envp, const char *program, char path[PATH_MAX])
{
    struct slice folders = slice_of(assigned_value(envp, "PATH") ?: CONTROL_DEFAULT_PATH), folder;
    struct stat st;

    /* A relative path depends on the job's folder, so only running it can tell. */
    if (strchr(program, '/'))
        return slice_copy(slice_of(program), path, PATH_MAX) &&
               (*program != '/' || access(path, X_OK) == 0);
    while (slice_split(&folders, ':', &folder))
        if (slice_starts_with(folder, "/") &&
            snprintf(path, PATH_MAX, "%.*s/%s", (int)folder.len, folder.data, program) < PATH_MAX &&
            stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
            return true;
    return false;
}

const char *environment_shell(void)
{
    static const char *const candidates[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};

    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++)
        if (access(candidates[i], X_OK) == 0)
            return candidates[i];
    return "/bin/sh";
}

bool environment_shell_is_bash(void)
{
    return !streq(environment_shell(), "/bin/sh");
}

/* What `berth mcp add` and `import` share: from a draft of a server to its registration. */
#include "controller/client/prompt.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/log.h"

#include <sys/stat.h>

#define ANSWER_MAX 256

struct mcp_draft mcp_draft_new(void)
{
    return (struct mcp_draft){cJSON_CreateObject(), cJSON_CreateObject(),
                              .questions = cJSON_CreateObject()};
}

void mcp_draft_free(struct mcp_draft *draft)
{
    cJSON_Delete(TAKE_PTR(draft->spec));
    cJSON_Delete(TAKE_PTR(draft->values));
    cJSON_Delete(TAKE_PTR(draft->questions));
}

cJSON *mcp_spec_map(cJSON *spec, const char *key)
{
    return json_get(spec, key) ?: cJSON_AddObjectToObject(spec, key);
}

cJSON *mcp_spec_arguments(cJSON *spec)
{
    return json_get(spec, "args") ?: cJSON_AddArrayToObject(spec, "args");
}

/* Links are left as they are: a virtual environment's python is one, and must be run as such. */
char *mcp_absolute_path(const char *folder, const char *path)
{
    return *path == '/' ? xstrdup(path)
                        : xasprintf("%s/%s", folder, skip_prefix(path, "./") ?: path);
}

static bool is_program(const char *path)
{
    struct stat st;

    return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

static bool names_file_in(const char *folder, const struct mcp_draft *draft)
{
    AUTO_JSON cJSON *shown = values_show(draft->spec, draft->values);
    const cJSON *argument;

    cJSON_ArrayForEach(argument, json_get(shown, "args")) {
        AUTO_FREE char *path = mcp_absolute_path(folder, argument->valuestring);

        if (*argument->valuestring && *argument->valuestring != '/' && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

/* The daemon has another folder and perhaps another PATH, so both are settled here. */
static int resolve_command(const struct mcp_draft *draft, struct error *err)
{
    cJSON *spec = draft->spec;
    const char *command = json_get_string(spec, "command");
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *base = draft->folder ?: here ?: "/";
    AUTO_FREE char *folder = mcp_absolute_path(base, json_get_string(spec, "dir") ?: base);
    AUTO_FREE char *found = strchr(command, '/') ? mcp_absolute_path(folder, command) : NULL;
    AUTO_BUF struct buf path = {0};
    struct slice entry;

    for (struct slice rest = slice_of(getenv("PATH")); slice_split(&rest, ':', &entry);) {
        AUTO_FREE char *candidate = xasprintf("%.*s/%s", (int)entry.len, entry.data, command);

        if (!slice_starts_with(entry, "/"))
            continue;
        buf_printf(&path, "%s%.*s", path.len ? ":" : "", (int)entry.len, entry.data);
        if (!found && is_program(candidate))
            found = TAKE_PTR(candidate);
    }
    if (access(folder, X_OK) < 0)
        return error_errno(err, "cannot use the folder %s", folder);
    if (!found || !is_program(found))
        return error_set(err, ENOENT, "there is no program %s%s", found ?: command,
                         strchr(command, ' ') ? "; give its arguments with --args" : "");
    json_set_string(spec, "command", found);
    json_set_string(spec, "path", buf_string(&path));
    if (json_get(spec, "dir") || names_file_in(folder, draft))
        json_set_string(spec, "dir", folder);
    return 0;
}

bool mcp_may_ask(const struct cli *cli)
{
    return !cli_option(cli, "yes") && isatty(STDIN_FILENO);
}

static bool agrees(const char *question)
{
    AUTO_BUF struct buf answer = BUF_LIMITED(ANSWER_MAX);

    return prompt_read(question, false, &answer, IGNORE_ERROR) == 0 &&
           slice_is_any_case(slice_head(buf_slice(&answer), 1), "y");
}

static void show_draft(const char *name, const struct mcp_draft *draft)
{
    AUTO_JSON cJSON *shown = values_show(draft->spec, draft->values);
    AUTO_JSON cJSON *in_arguments = spec_secrets_in(shown, "args");
    AUTO_FREE char *endpoint = spec_endpoint(shown);
    const cJSON *each;

    log_line("%s will %s: %s", name,
             json_get(shown, "url")     ? "be sent values from this shell"
             : json_get(shown, "image") ? "run in a container on this machine"
                                        : "run on this machine, as you and outside any workstation",
             endpoint);
    cJSON_ArrayForEach(each, json_get(shown, json_get(shown, "url") ? "headers" : "env"))
        log_line("  with %s=%s", each->string, each->valuestring);
    cJSON_ArrayForEach(each, in_arguments)
        log_line("  with ${%s} in its arguments, which every user of this machine can read",
                 each->string);
}

static int confirm(const struct cli *cli, const char *name, const struct mcp_draft *draft,
                   struct error *err)
{
    show_draft(name, draft);
    if (cli_option(cli, "yes"))
        return 0;
    if (!mcp_may_ask(cli))
        return error_set(err, EPERM, "that needs confirmation; pass --yes");
    return agrees("Register it? [y/N] ") ? 0
                                         : error_set(err, ECANCELED, "%s was not registered", name);
}

int mcp_register(const struct cli *cli, const char *name, const struct mcp_draft *draft,
                 cJSON **server, struct error *err)
{
    cJSON *spec = draft->spec;

    if (cli_option(cli, "skip-ssrf-check") && json_get(spec, "url"))
        json_set_bool(spec, "skipSsrfCheck", true);
    if (cli_option(cli, "dynamic"))
        json_set_bool(spec, "dynamic", true);
    values_extract(spec, draft->values);

    int r = spec_check(name, spec, err);
    if (r == 0 && json_get(spec, "command"))
        r = resolve_command(draft, err);
    if (r == 0 && (!json_get(spec, "url") || draft->read_shell))
        r = confirm(cli, name, draft, err);
    return r
               ?: mcp_call(cli, "berth/register",
                           MCP_NAMED(name, {"spec", cJSON_Duplicate(spec, true)},
                                     {"values", cJSON_Duplicate(draft->values, true)}),
                           server, err);
}

int mcp_offer_dynamic(const struct cli *cli, const char *name, struct error *err)
{
    AUTO_JSON cJSON *servers = NULL;

    int r = mcp_may_ask(cli) ? mcp_call(cli, "mcp_list", MCP_NAMED(name), &servers, err) : 0;
    const char *reason = json_get_string(cJSON_GetArrayItem(servers, 0), "needsOwner");
    if (!reason)
        return r;
    AUTO_FREE char *question = xasprintf(
        "%s %s.\nMay assistants, and programs in any workspace, attach it without you? [y/N] ",
        name, reason);
    return agrees(question)
               ? mcp_call(cli, "mcp_set", MCP_NAMED(name, {"dynamic", json_bool(true)}), NULL, err)
               : 0;
}

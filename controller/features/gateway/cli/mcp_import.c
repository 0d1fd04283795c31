/* `berth mcp import`: finds the servers in an MCP client's configuration, and registers each. */
#include "controller/base/settings.h"
#include "controller/features/gateway/cli/mcp_entry.h"
#include "controller/features/gateway/jsonc.h"
#include "controller/features/gateway/template.h"
#include "lib/cli/table.h"

#define CONFIG_MAX (32 * MIB)
#define SETTINGS_FOLDERS ".vscode,.cursor,.gemini"
#define CLIENT_NAMES "claude-code, claude-desktop, codex, cursor, gemini, vscode, other"

static const struct mcp_client clients[] = {
    {"claude-code", "*/.mcp.json,*/.claude.json", .braces = true},
    {"claude-desktop", .paths = "*/claude_desktop_config.json"},
    {"codex", .paths = ""},
    {"cursor", "*/.cursor/*.json", .editor = true},
    {"gemini", "*/.gemini/*.json", .bare = true, .braces = true},
    {"vscode", "*/.vscode/*.json,*/Code*/User/*.json", .editor = true},
    {"other", "*", .braces = true, .editor = true},
};

struct import {
    const struct cli *cli;
    const struct mcp_client *client;
    const cJSON *file;
    const char *folder;  /* the file's */
    const char *project; /* the folder that the client has open, if the file's place tells */
    cJSON *rows;
    bool failed;
};

/* By its name, or with none by the path of its file. NULL for a name that is not known. */
static const struct mcp_client *find_client(const char *name, const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        if (name ? streq(clients[i].name, name) : settings_list_has(clients[i].paths, path))
            return &clients[i];
    return NULL;
}

/* Gemini CLI lists what is on and what is off, and Claude Code what is off. */
static bool is_switched_off(const cJSON *holder, const char *name)
{
    const cJSON *lists = json_get(holder, "mcp"), *allowed = json_get(lists, "allowed");

    return json_array_has(json_get(lists, "excluded"), name) ||
           (cJSON_GetArraySize(allowed) && !json_array_has(allowed, name)) ||
           json_array_has(json_get(holder, "disabledMcpServers"), name);
}

static int check_command(const char *command, struct error *err)
{
    if (command && streq(basename(command), "berth"))
        return error_set(err, MCP_ESKIPPED, "it is Berth itself");
    if (command && strchr(command, ' ') && access(command, F_OK) < 0)
        return error_set(err, EINVAL, "its command is not a program; put its arguments in args");
    return 0;
}

static int import_one(const struct import *import, const char *name, const cJSON *entry,
                      cJSON *notes, struct error *err)
{
    AUTO_DRAFT struct mcp_draft draft = mcp_draft_new();
    struct mcp_entry reading = {
        .client = import->client,
        .draft = &draft,
        .folder = import->project ?: import->folder,
        .inputs = json_get(json_get(import->file, "mcp") ?: import->file, "inputs"),
        .notes = notes,
        .err = err,
    };
    AUTO_JSON cJSON *server = NULL;
    const cJSON *secret;

    draft.folder = import->project;
    int r = mcp_entry_read(&reading, entry)
                ?: check_command(json_get_string(draft.spec, "command"), err);
    r = r ?: mcp_register(import->cli, name, &draft, &server, err) ?: mcp_offer_dynamic(import->cli, name, err);
    if (json_get_string(server, "warning"))
        mcp_note(notes, "%s", json_get_string(server, "warning"));
    cJSON_ArrayForEach(secret, json_get(server, "secrets"))
        if (!streq(json_as_string(secret), "set"))
            mcp_note(notes, "run: berth secret set %s", secret->string);
    return r;
}

static void add_row(struct import *import, const char *name, int r, const cJSON *notes,
                    const struct error *err)
{
    cJSON *row = json_append_object(import->rows);
    AUTO_BUF struct buf outcome = {0};
    const cJSON *note;

    if (r < 0)
        buf_printf(&outcome, "%s: %s", r == -MCP_ESKIPPED ? "skipped" : "failed", err->message);
    else
        buf_puts(&outcome, "registered");
    cJSON_ArrayForEach(note, notes)
        if (r == 0)
            buf_printf(&outcome, "; %s", note->string);
    json_set_string(row, "name", name);
    json_set_text(row, "outcome", buf_slice(&outcome));
    import->failed |= r < 0 && r != -MCP_ESKIPPED;
}

/* `servers` is an object by name, or a list of objects that have one. `holder` is around it. */
static void import_all(struct import *import, const cJSON *holder, const cJSON *servers)
{
    const cJSON *entry;
    struct error err;

    cJSON_ArrayForEach(entry, servers) {
        const char *written = entry->string ?: json_get_string(entry, "name") ?: "";
        AUTO_FREE char *name = template_make_name(slice_trim(slice_of(written)));
        AUTO_JSON cJSON *notes = cJSON_CreateObject();

        int r = is_switched_off(holder, written) ? error_set(&err, MCP_ESKIPPED, "it is disabled")
                                                 : import_one(import, name, entry, notes, &err);
        add_row(import, name, r, notes, &err);
    }
}

/* ~/.claude.json has servers for each project, of which Claude Code reads the current folder's. */
static void import_projects(struct import *import)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const cJSON *project, *entry;
    struct error err;

    cJSON_ArrayForEach(project, json_get(import->file, "projects")) {
        if (streq(project->string, here)) {
            import_all(import, project, json_get(project, "mcpServers"));
            continue;
        }
        int r =
            error_set(&err, MCP_ESKIPPED, "it belongs to a project; to import it, run this in %s",
                      project->string ?: "its folder");
        cJSON_ArrayForEach(entry, json_get(project, "mcpServers"))
            add_row(import, entry->string, r, NULL, &err);
    }
}

static int import_file(struct import *import, const char *path, struct error *err)
{
    const cJSON *file = import->file;
    const cJSON *places[] = {
        cJSON_IsArray(file) ? file : NULL,
        json_get(file, "mcpServers"),
        json_get(file, "servers"),
        json_get(file, "mcp.servers"),
        json_get(json_get(file, "mcp"), "servers"),
    };
    bool any = false;

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        any |= cJSON_IsObject(places[i]) || cJSON_IsArray(places[i]);
        import_all(import, file, places[i]);
    }
    import_projects(import);
    if (!any && !import->rows->child)
        return error_set(err, EINVAL, "%s has no \"mcpServers\" or \"servers\" object", path);
    return 0;
}

static char *parent_of(const char *path)
{
    return xasprintf("%.*s", (int)MAX(basename(path) - path - 1, 1), path);
}

/* NULL for a file that serves every project, as those in the home folder do. */
static char *project_of(const char *path, const char *folder)
{
    AUTO_FREE char *project = settings_list_has(SETTINGS_FOLDERS, basename(folder))
                                  ? parent_of(folder)
                              : streq(basename(path), ".mcp.json") ? xstrdup(folder)
                                                                   : NULL;

    return streq(project, getenv("HOME")) ? NULL : TAKE_PTR(project);
}

static int run_import(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *file = NULL, *rows = cJSON_CreateArray();
    AUTO_FREE char *here = getcwd(NULL, 0), *path = mcp_absolute_path(here ?: "", cli->operands[0]);
    AUTO_FREE char *folder = parent_of(path), *project = project_of(path, folder);
    const char *client = cli_option(cli, "client");

    if (!find_client(client, path))
        return error_set(err, CLI_EUSAGE, "--client is one of: " CLIENT_NAMES);
    if (slice_ends_with(slice_of(path), ".toml"))
        return error_set(err, EINVAL,
                         "Berth reads JSON; for Codex, run: codex mcp list --json | berth mcp "
                         "import --yes /dev/stdin");
    int r = jsonc_load(path, CONFIG_MAX, &file, err);
    if (r < 0)
        return r;

    struct import import = {cli, .file = file, .folder = folder, .project = project, .rows = rows};
    import.client = find_client(!client && cJSON_IsArray(file) ? "codex" : client, path);
    return import_file(&import, path, err) ?: table_print_or_json(cli, rows, TABLE_COLUMNS({"NAME", "name"}, {"OUTCOME", "outcome"}), err) ?: import.failed;
}

const struct cli_verb mcp_import_verb = {
    .name = "import",
    .operands = "FILE",
    .summary = "Register the servers in an MCP client's configuration file.\n"
               "Their variables, headers and keys are kept as secrets. The file is not changed.",
    .example = "berth mcp import ~/.cursor/mcp.json",
    .options = CLI_OPTIONS({"client", "CLIENT", "whose file it is: " CLIENT_NAMES, 0},
                           MCP_OPTION_DYNAMIC, MCP_OPTION_ANY_ADDRESS, MCP_OPTION_YES),
    .run = run_import,
};

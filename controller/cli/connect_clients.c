#include "controller/cli/connect_clients.h"

#include "controller/client/shell_word.h"

#define SERVER_NAME "berth"

PRINTF(2) static void add_word(struct buf *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args), *word = shell_word(text);
    va_end(args);
    buf_printf(out, " %s", word);
}

/* `word` and all that follow it. */
static void add_words(struct buf *out, const cJSON *word)
{
    for (; word; word = word->next)
        add_word(out, "%s", word->valuestring);
}

static void add_variables(struct buf *out, const char *option, const struct connection *connection)
{
    const cJSON *variable;

    cJSON_ArrayForEach(variable, connection->env) {
        buf_puts(out, option);
        add_word(out, "%s=%s", variable->string, variable->valuestring);
    }
}

static void add_url_and_header(struct buf *out, const struct connection *connection)
{
    buf_puts(out, " --transport http " SERVER_NAME);
    add_word(out, "%s", connection->endpoint);
    buf_puts(out, " --header");
    add_word(out, "Authorization: Bearer %s", connection->token);
}

/* The name goes before --env, which would take it for one more variable. */
static void add_name_and_command(struct buf *out, const struct connection *connection)
{
    buf_puts(out, " " SERVER_NAME);
    add_variables(out, " --env", connection);
    buf_puts(out, " --");
    add_words(out, connection->argv->child);
}

static void write_claude_code(struct buf *out, const struct connection *connection)
{
    buf_puts(out, "claude mcp add --scope user");
    (connection->argv ? add_name_and_command : add_url_and_header)(out, connection);
}

/* It has no option for a header, so the token goes in the path. */
static void write_codex(struct buf *out, const struct connection *connection)
{
    buf_puts(out, "codex mcp add");
    if (connection->argv) {
        add_name_and_command(out, connection);
        return;
    }
    buf_puts(out, " " SERVER_NAME " --url");
    add_word(out, "%s/%s", connection->endpoint, connection->token);
}

/* Its --env cuts a value at the first "=", so env(1) sets the variables. */
static void write_gemini(struct buf *out, const struct connection *connection)
{
    buf_puts(out, "gemini mcp add --scope user");
    if (!connection->argv) {
        add_url_and_header(out, connection);
        return;
    }

    const cJSON *word = connection->argv->child;
    buf_puts(out, " " SERVER_NAME);
    if (connection->env->child) {
        buf_puts(out, " env --");
        add_variables(out, "", connection);
    } else {
        add_word(out, "%s", word->valuestring);
        buf_puts(out, " --");
        word = word->next;
    }
    add_words(out, word);
}

static void describe_server(cJSON *server, const struct connection *connection)
{
    if (!connection->argv) {
        json_set_string(server, "url", connection->endpoint);
        json_set_format(cJSON_AddObjectToObject(server, "headers"), "Authorization", "Bearer %s",
                        connection->token);
        return;
    }

    cJSON *args = cJSON_Duplicate(connection->argv, true);
    json_set(server, "command", cJSON_DetachItemFromArray(args, 0));
    json_set(server, "args", args);
    if (connection->env->child)
        json_set(server, "env", cJSON_Duplicate(connection->env, true));
}

static void write_mcp_servers(struct buf *out, const struct connection *connection)
{
    AUTO_JSON cJSON *server = cJSON_CreateObject();
    const cJSON *member;

    describe_server(server, connection);
    buf_puts(out, "{\n  \"mcpServers\": {\n    \"" SERVER_NAME "\": {\n");
    cJSON_ArrayForEach(member, server) {
        buf_printf(out, "      \"%s\": ", member->string);
        json_print(out, member);
        buf_puts(out, member->next ? ",\n" : "\n");
    }
    buf_puts(out, "    }\n  }\n}");
}

static void write_vscode(struct buf *out, const struct connection *connection)
{
    AUTO_JSON cJSON *server = JSON_OF({"name", json_string(SERVER_NAME)},
                                      {"type", json_string(connection->argv ? "stdio" : "http")});
    AUTO_BUF struct buf text = {0};

    describe_server(server, connection);
    json_print(&text, server);
    buf_puts(out, "code --add-mcp");
    add_word(out, "%s", buf_string(&text));
}

/* On stdio, the tunnel would run one call at a time. */
static void write_chatgpt(struct buf *out, const struct connection *connection)
{
    buf_puts(out, "tunnel-client init --profile " SERVER_NAME
                  " --tunnel-id \"$CONTROL_PLANE_TUNNEL_ID\" \\\n"
                  "  --sample sample_mcp_remote_no_auth --mcp-server-url");
    add_word(out, "%s/%s", connection->endpoint, connection->token);
    buf_puts(out, "\ntunnel-client run --profile " SERVER_NAME);
}

const struct connect_client connect_clients[] = {
    {"claude-code", write_claude_code,
     "Run this, and check it with `claude mcp list`:", .variable = "${", .runs_as = "claude"},
    {"claude-desktop", write_mcp_servers,
     "In Claude Desktop, open Settings > Developer > Edit Config. Merge this into\n"
     "claude_desktop_config.json, then quit the app and start it again:",
     .no_http = "Claude Desktop's configuration file takes only commands"},
    {"codex", write_codex,
     .advice = "Run this, and check it with /mcp in Codex:", .runs_as = "codex"},
    {"cursor", write_mcp_servers,
     "Merge this into ~/.cursor/mcp.json, or into .cursor/mcp.json for one project:",
     .variable = "${", .runs_as = ""},
    {"vscode", write_vscode, "Run this, and check it with \"MCP: List Servers\" in VS Code:",
     .variable = "${", .runs_as = ""},
    {"gemini", write_gemini, "Run this, and check it with `gemini mcp list`:", .variable = "$",
     .runs_as = "gemini"},
    {"chatgpt", write_chatgpt, .no_stdio = true,
     .sign_in =
         "At https://chatgpt.com/#settings/Connectors, in developer mode, create an app with the\n"
         "authentication OAuth and this URL:",
     .advice =
         "ChatGPT reaches this machine through OpenAI's Secure MCP Tunnel, which opens no port.\n"
         "\n"
         "1. At https://platform.openai.com/settings/organization/tunnels, create a tunnel and\n"
         "   download tunnel-client. Export the tunnel's id as CONTROL_PLANE_TUNNEL_ID.\n"
         "2. At https://platform.openai.com/settings/organization/api-keys, create a key with\n"
         "   the permissions Tunnels Read and Use. Export it as CONTROL_PLANE_API_KEY.\n"
         "3. Run the two commands below. The second must be running whenever ChatGPT uses Berth.\n"
         "4. At https://chatgpt.com/#settings/Connectors, in developer mode, create an app with\n"
         "   the connection Tunnel and no authentication, and choose your tunnel.\n"
         "\n"
         "Whoever may use that tunnel has all that its token opens. With a tunnel or a proxy of\n"
         "your own in BERTH_PUBLIC_URL, ChatGPT signs in instead."},
    {"claude-ai",
     .sign_in =
         "At https://claude.ai/customize/connectors, add a custom connector with no client ID\n"
         "or secret, and this URL:"},
    {"ssh",
     .advice =
         "Save this as ~/.ssh/berth.conf, and make `Include berth.conf` the first line of\n"
         "~/.ssh/config, so that nothing there overrides it. Then ssh, scp, rsync, VS Code and\n"
         "Cursor reach the workspace NAME as the host NAME.berth."},
    {0},
};

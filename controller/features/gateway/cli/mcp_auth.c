/*
 * `berth mcp auth`. The provider's answer comes by whichever is first: the browser reaching a
 * loopback port here, or the owner pasting the address at which a browser elsewhere ended up.
 */
#include "controller/client/browser.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/serve/http.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/cli/table.h"
#include "lib/io/net.h"

#include <stdio.h>

#define ANSWER_MAX (16 * KIB)
#define ANSWER_TIMEOUT_MS (10 * 60 * 1000)
#define ANSWERS_QUEUED_MAX 16

struct answers {
    cJSON *queries;
    struct waitq arrived;
};

static void offer(struct answers *answers, struct slice query)
{
    if (cJSON_GetArraySize(answers->queries) < ANSWERS_QUEUED_MAX)
        cJSON_AddItemToArray(answers->queries, json_text(query));
    fiber_wake(&answers->arrived);
}

static void on_callback(struct http_incoming *request)
{
    if (!streq(request->path, "/callback")) {
        http_reply(request, MHD_HTTP_NOT_FOUND, NULL, slice_of(""));
        return;
    }
    offer(request->context, slice_of(request->query));
    http_reply(request, MHD_HTTP_OK, "text/plain",
               slice_of("Berth has the answer. Close this page and go back to the terminal.\n"));
}

/* Standard input stays blocking, since a terminal shares its flags with the shell. */
static void read_pasted(void *answers)
{
    AUTO_BUF struct buf line = BUF_LIMITED(ANSWER_MAX);
    struct slice before;
    char c;

    while (fiber_wait_readable(STDIN_FILENO) == 0 && read(STDIN_FILENO, &c, 1) == 1) {
        if (c != '\n') {
            buf_putc(&line, c);
            continue;
        }
        struct slice query = slice_trim(buf_slice(&line));
        if (slice_split(&query, '?', &before))
            offer(answers, slice_split(&query, '#', &before) ? before : query);
        buf_clear(&line);
    }
}

/* Returns the port. */
static int listen_for_callback(int *listener, uint16_t wanted, struct error *err)
{
    struct net_address address;

    int fd = net_ip_address("127.0.0.1", wanted, &address, err) ?: net_listen(&address);
    if (fd < 0 && wanted) {
        log_line("cannot listen on port %u (%s), so the address must be pasted", wanted,
                 strerror(-fd));
        return wanted;
    }
    if (fd < 0)
        return error_sys(err, fd, "cannot listen for the provider's answer");
    *listener = fd;
    return net_local_port(fd);
}

static void show_page(const char *address)
{
    AUTO_FREE char *url = xstrdup(address);

    utf8_mask_controls(url, strlen(url), "");
    fprintf(stderr,
            "Open this page in a browser:\n\n  %s\n\n"
            "If the browser is on another machine, it ends at a page that does not load.\n"
            "Paste that page's address here.\n",
            url);
    browser_open(url);
}

static int wait_for_answer(const struct cli *cli, const char *name, struct answers *answers,
                           struct error *err)
{
    AUTO_GROUP struct fiber_group paste = {0};
    SCOPED_TIMEOUT(ANSWER_TIMEOUT_MS);

    fiber_start(&paste, read_pasted, answers);
    for (;;) {
        AUTO_JSON cJSON *result = NULL;

        while (!answers->queries->child)
            if (fiber_wait(&answers->arrived) < 0)
                return error_set(err, ETIMEDOUT, "no answer came from the provider");
        cJSON *params =
            MCP_NAMED(name, {"response", cJSON_DetachItemFromArray(answers->queries, 0)});
        int r = mcp_call(cli, "berth/authorize", params, &result, err);
        if (json_get_string(result, "unsaved"))
            log_line("the login is kept in memory until it can be saved: %s",
                     json_get_string(result, "unsaved"));
        if (r < 0 || !json_get(result, "ignored"))
            return r;
        log_line("%s", json_get_string(result, "ignored"));
    }
}

int mcp_authorize(const struct cli *cli, const cJSON *server, bool if_needed, struct error *err)
{
    const char *name = json_get_string(server, "name");
    AUTO_JSON cJSON *result = NULL, *queries = cJSON_CreateArray();
    struct answers answers = {.queries = queries};
    AUTO_CLOSE int fd = -1;

    int port = listen_for_callback(&fd, (uint16_t)json_get_int(server, "callbackPort", 0), err);
    if (port < 0)
        return port;
    struct http_group browsers = {.handle = on_callback};
    struct http_listener listener = {&browsers, fd, &answers};
    AUTO_GROUP struct fiber_group listening = {0};
    if (fd >= 0)
        fiber_start(&listening, http_listen, &listener);

    cJSON *params = MCP_NAMED(name, {"ifNeeded", json_bool(if_needed)},
                              {"scope", json_string(if_needed ? NULL : cli_option(cli, "scope"))},
                              {"redirectUri", json_format("http://127.0.0.1:%d/callback", port)});
    int r = mcp_call(cli, "berth/authorize", params, &result, err);
    if (r < 0 || !json_get_string(result, "url"))
        return r;
    show_page(json_get_string(result, "url"));
    if ((r = wait_for_answer(cli, name, &answers, err)) == 0)
        log_line("%s is authorized", name);
    return r;
}

static int print_status(const struct cli *cli, const char *name, struct error *err)
{
    AUTO_JSON cJSON *servers = NULL, *rows = cJSON_CreateArray();
    const cJSON *server;

    int r = mcp_call(cli, "mcp_list", MCP_NAMED(name), &servers, err);
    cJSON_ArrayForEach(server, servers) {
        cJSON *row = cJSON_Duplicate(json_get(server, "oauth"), true);

        if (!row)
            continue;
        if (json_get(row, "unsaved"))
            log_line("the login of %s is not saved yet: %s", json_get_string(server, "name"),
                     json_get_string(row, "unsaved"));
        json_set_string(row, "name", json_get_string(server, "name"));
        cJSON_AddItemToArray(rows, row);
    }
    return r
               ?: table_print_or_json(cli, rows,
                                      TABLE_COLUMNS({"NAME", "name"}, {"STATE", "state"},
                                                    {"EXPIRES", "expiresAt"}, {"SCOPE", "scope"},
                                                    {"ISSUER", "issuer"}),
                                      err);
}

/* A login is not for whoever attached the server while it had none. */
static int report_not_allowed(const struct cli *cli, const char *name, struct error *err)
{
    AUTO_JSON cJSON *servers = NULL;
    const cJSON *attachment;

    int r = mcp_call(cli, "mcp_list", MCP_NAMED(name), &servers, err);
    cJSON_ArrayForEach(attachment, json_get(cJSON_GetArrayItem(servers, 0), "attachments"))
        if (streq(json_get_string(attachment, "state"), "not allowed"))
            log_line("an assistant attached it, and cannot use it until you run: berth mcp load %s "
                     "--sandbox %s",
                     name, json_get_string(attachment, "workspace"));
    return r;
}

static int run_auth(const struct cli *cli, struct error *err)
{
    const char *first = cli->operands[0], *second = cli->operands[1];
    AUTO_JSON cJSON *servers = NULL;

    if (streq(first, "status"))
        return print_status(cli, second, err);
    if (streq(first, "rm") != !!second && !streq(first, "login"))
        return error_set(err, CLI_EUSAGE, "say NAME, `status [NAME]` or `rm NAME`");
    if (streq(first, "rm"))
        return mcp_call(cli, "mcp_deauthorize", MCP_NAMED(second), NULL, err)
                   ?: cli_printf(err,
                                 "Removed the tokens of %s. The grant at the provider remains "
                                 "until you revoke it there.\n",
                                 second);
    return mcp_call(cli, "mcp_list", MCP_NAMED(second ?: first), &servers, err)
               ?: mcp_authorize(cli, servers->child, false, err) ?: report_not_allowed(cli, second ?: first, err);
}

const struct cli_verb mcp_auth_verb = {
    .name = "auth",
    .operands = "[login] NAME | status [NAME] | rm NAME",
    .summary = "Authorize a server by OAuth, or show or remove its authorization.\n"
               "The browser may be on another machine.",
    .example = "berth mcp auth acme",
    .options = CLI_OPTIONS({"scope", "'A B'", "ask for exactly these scopes", 0}),
    .run = run_auth,
};

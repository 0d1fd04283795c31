/* Who may call what, tried on every entry of the tool table, so that a new tool is tried too. */
#include "controller/base/settings.h"
#include "controller/serve/agent_tools.h"
#include "controller/serve/clients.h"
#include "controller/serve/host_job.h"
#include "controller/serve/server.h"
#include "controller/serve/tools.h"
#include "tests/unit/check.h"

#include <sys/stat.h>

#define TOOLS_MAX 128

static const struct principal assistant = {.role = ROLE_ASSISTANT, .via = "http"},
                              workstation = {ROLE_WORKSTATION, "workstation",
                                             .confined_to = "mine"},
                              confined = {ROLE_ASSISTANT, "stdio", .confined_to = "mine"};
static const struct tool *tools[TOOLS_MAX];

struct question {
    const struct principal *principal;
    const char *message;
    struct buf reply;
};

static int exchange(void *argument)
{
    struct question *question = argument;
    struct mcp_requests in_flight = {0};
    struct mcp_exchange one = {.server = &assistant_server,
                               .context = (void *)question->principal,
                               .in_flight = &in_flight};

    mcp_exchange_run(&one, slice_of(question->message));
    question->reply = one.reply;
    host_jobs_forget();
    return 0;
}

static struct buf ask(const struct principal *principal, const char *method, const char *params)
{
    AUTO_FREE char *message =
        xasprintf("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\",\"params\":%s}", method, params);
    struct question question = {principal, message, {0}};

    fiber_main(exchange, &question);
    return question.reply;
}

/* The argument by which it is told a workspace, or NULL. */
static const char *workspace_param(const struct tool *tool)
{
    if (!tool->run)
        return CONTAINER_OF(tool, struct agent_tool, tool)->takes_job ? NULL : "workspace_id";
    for (const struct param *param = tool->params; param && param->name; param++)
        if (strstr(param->name, "workspace") || strstr(param->name, "sandbox"))
            return param->name;
    return NULL;
}

/* With a value for each required argument, so that nothing but the gate is left to refuse it. */
static struct buf call(const struct principal *principal, const struct tool *tool)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject();
    cJSON *arguments = cJSON_AddObjectToObject(params, "arguments");
    AUTO_BUF struct buf text = {0};

    json_set_string(params, "name", tool->name);
    for (const struct param *param = tool->params; param && param->name; param++) {
        if (param->required && (param->type == PARAM_INT || param->type == PARAM_NUMBER))
            json_set_int(arguments, param->name, 1);
        else if (param->required && param->type >= PARAM_STRING_MAP)
            cJSON_AddObjectToObject(arguments, param->name);
        else if (param->required)
            json_set_string(arguments, param->name, param->choices ? *param->choices : "other");
    }
    if (streq(tool->name, "file_import")) /* which needs one of two */
        json_set_string(arguments, "source", "other");
    if (workspace_param(tool))
        json_set_string(arguments, workspace_param(tool), "other");
    json_print(&text, params);
    return ask(principal, "tools/call", buf_string(&text));
}

static void assert_out_of_reach(const struct principal *principal, const struct tool *tool)
{
    AUTO_BUF struct buf list = ask(principal, "tools/list", "{}"), reply = call(principal, tool);
    AUTO_FREE char *entry = xasprintf("\"name\":\"%s\"", tool->name);

    assert_non_null(strstr(buf_string(&list), "\"name\":\"mcp-find\""));
    if (strstr(buf_string(&list), entry) || !strstr(buf_string(&reply), "\"code\":-32602"))
        fail_msg("%s reaches %s: %s", principal->via, tool->name, buf_string(&reply));
}

/* Only an assistant's tool needs a group, so one that forgets its `access` shows here. */
static bool is_for_the_owner(const struct tool *tool)
{
    return tool->access == TOOL_FOR_OWNER || skip_prefix(tool->name, "admin_") ||
           (tool->run && !tool->group);
}

TEST(no_tool_of_the_owners_is_listed_to_or_callable_by_anyone_else)
{
    int tried = 0;

    for (const struct tool **tool = tools; *tool; tool++) {
        if (!is_for_the_owner(*tool))
            continue;
        assert_out_of_reach(&assistant, *tool);
        assert_out_of_reach(&confined, *tool);
        assert_out_of_reach(&workstation, *tool);
        tried++;
    }
    assert_true(tried > 10);
}

TEST(a_workstation_reaches_only_the_tools_of_the_gateway)
{
    for (const struct tool **tool = tools; *tool; tool++)
        if (!skip_prefix((*tool)->name, "mcp-"))
            assert_out_of_reach(&workstation, *tool);
}

TEST(a_confined_client_is_refused_another_workspace_by_every_tool)
{
    struct record record = workspace_default_record("other");
    int tried = 0;

    workspace_unref(workspace_add(&record));
    for (const struct tool **tool = tools; *tool; tool++) {
        if (is_for_the_owner(*tool) || !workspace_param(*tool))
            continue;
        AUTO_BUF struct buf reply = call(&confined, *tool);
        if (!strstr(buf_string(&reply), "this client may use only the workspace mine"))
            fail_msg("%s: %s", (*tool)->name, buf_string(&reply));
        tried++;
    }
    assert_true(tried > 25);
}

TEST(no_tool_of_an_assistants_offers_or_takes_the_privileged_profile)
{
    AUTO_BUF struct buf list = ask(&assistant, "tools/list", "{}");
    AUTO_BUF struct buf reply = ask(&assistant, "tools/call",
                                    "{\"name\":\"workspace_create\",\"arguments\":{\"name\":"
                                    "\"new\",\"profile\":\"privileged\"}}");
    int owners = 0;

    assert_null(strstr(buf_string(&list), "\"privileged\""));
    assert_non_null(strstr(buf_string(&reply), "workstation, hardened"));
    assert_null(workspace_find("new"));
    for (const struct tool **tool = tools; *tool; tool++) {
        for (const struct param *param = (*tool)->params; param && param->name; param++) {
            if (!streq(param->name, "profile") || param->choices == bounded_profile_names)
                continue;
            assert_int_equal((*tool)->access, TOOL_FOR_OWNER);
            owners++;
        }
    }
    assert_true(owners >= 3);
}

static char *home;

/* A tool that got past the gate would find no engine. The input folder holds what is imported. */
static int set_up(UNUSED void **state)
{
    struct error err;

    home = xasprintf("%s/gate-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(home) || chdir(home) < 0 || mkdir("other", 0700) < 0)
        return -1;
    AUTO_FREE char *engine = xasprintf("unix://%s/engine", home);
    clearenv();
    setenv("HOME", home, 1);
    setenv("BERTH_INPUT_DIR", home, 1);
    setenv("DOCKER_HOST", engine, 1);
    setenv("ENABLE_GIT_PUSH", "true", 1);
    if (settings_load(&(struct cli){.given = (struct cli_given[]){{0}}}, &err) < 0)
        return -1;

    ENTRIES_APPEND(tools, workspace_tools());
    ENTRIES_APPEND(tools, owner_tools);
    ENTRIES_APPEND(tools, client_tools);
    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(tools, feature->tools);
    for (const struct agent_tool *entry = agent_tools(); entry->tool.name; entry++)
        ENTRIES_APPEND(tools, TOOLS(&entry->tool));
    return 0;
}

static int tear_down(UNUSED void **state)
{
    return rmdir("other") ?: rmdir(home);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_tool_of_the_owners_is_listed_to_or_callable_by_anyone_else),
        cmocka_unit_test(a_workstation_reaches_only_the_tools_of_the_gateway),
        cmocka_unit_test(a_confined_client_is_refused_another_workspace_by_every_tool),
        cmocka_unit_test(no_tool_of_an_assistants_offers_or_takes_the_privileged_profile),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}

#include "agent/methods.h"

#include "agent/exec/table.h"
#include "agent/project/repository.h"
#include "agent/provision/provision.h"
#include "agent/services/describe.h"
#include "agent/system/disk.h"
#include "agent/system/init_link.h"
#include "lib/base/version.h"
#include "lib/json/json.h"
#include "lib/linux/cgroup.h"

static void add_degraded(cJSON *degraded, const char *part, const char *reason)
{
    cJSON *entry = json_append_object(degraded);

    json_set_string(entry, "part", part);
    json_set_string(entry, "reason", reason);
}

static void add_docker(cJSON *status, enum control_state state, const char *reason)
{
    cJSON *docker = cJSON_AddObjectToObject(status, "docker");

    json_set_string(docker, "state", control_state_name(state));
    if (*reason)
        json_set_string(docker, "reason", reason);
}

static void add_init_report(cJSON *status, cJSON *degraded)
{
    const struct init_report *report = init_link_report();
    struct error err;

    if (init_link_await(&err) < 0) {
        add_docker(status, CONTROL_ABSENT, err.message);
        add_degraded(degraded, "init", err.message);
        return;
    }
    add_docker(status, report->docker.state, report->docker.text);
    if (report->docker.state == CONTROL_FAILED)
        add_degraded(degraded, "docker", report->docker.text);
    for (size_t i = 0; i < report->degraded_count; i++)
        add_degraded(degraded, report->degraded[i].name, report->degraded[i].text);
}

static void add_memory(cJSON *status)
{
    int64_t used, limit;

    if (cgroup_memory(&used, &limit) < 0)
        return;
    cJSON *memory = cJSON_AddObjectToObject(status, "memory");
    json_set_int(memory, "usedBytes", used);
    json_set_int(memory, "limitBytes", limit);
}

static void add_disk(cJSON *status, cJSON *degraded)
{
    AUTO_FREE char *problem = disk_describe(status);

    if (problem)
        add_degraded(degraded, "disk", problem);
}

/* It asks init, so it never wakes dockerd. */
static void add_machine(cJSON *status)
{
    cJSON *degraded = cJSON_CreateArray();

    add_init_report(status, degraded);
    json_set(status, "services", describe_services());
    add_memory(status);
    add_disk(status, degraded);
    json_set(status, "degraded", degraded);
}

int status_handle(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *status = cJSON_CreateObject();

    json_set_string(status, "agentVersion", BERTH_VERSION);
    table_describe(status);
    provision_describe(status);
    add_machine(status);
    if (!slice_is(json_member(request->params, "brief"), "true"))
        json_set(status, "git", git_status());
    json_print(&request->result, status);
    return 0;
}

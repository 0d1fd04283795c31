#include "agent/status.h"

#include "agent/exec/table.h"
#include "agent/project/git.h"
#include "agent/provision/provision.h"
#include "agent/system/status.h"
#include "lib/base/version.h"

int status_handle(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *status = cJSON_CreateObject();

    json_set_string(status, "agentVersion", BERTH_VERSION);
    table_describe(status);
    provision_describe(status);
    status_add_machine(status);
    if (!slice_is(json_member(request->params, "brief"), "true"))
        json_set(status, "git", git_status());
    json_print(&request->result, status);
    return 0;
}

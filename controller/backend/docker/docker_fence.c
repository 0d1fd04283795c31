#include "controller/backend/docker/docker_fence.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/fence.h"
#include "lib/protocol/outer.h"

int docker_fence_begin_command(const struct record *record, cJSON *command, struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    int r =
        docker_container_call("GET", record->id, record->generation, "/json", NULL, &details, err);
    const char *program = json_get_string(details, "Path");
    if (!program || !skip_prefix(program, OUTER_FOLDER_PREFIX))
        return r;
    json_append_string(command, program);
    json_append_string(command, record->network == NETWORK_NONE ? "enter" : "fence");
    if (record->network == NETWORK_NONE)
        return 0;
    r = fence_rules(record, &(struct fence_site){0}, command, err);
    json_append_string(command, "--");
    return r;
}

#include "agent/system/placeholders.h"

#include "agent/exec/environment.h"
#include "agent/system/authorities.h"

#define HELLO_WAIT_MS (10 * 1000)

static bool are_known;
static struct waitq became_known;

void placeholders_take(const cJSON *told)
{
    environment_set_overrides(json_get(told, "variables"));
    authorities_trust(json_get_string(told, "authority"));
    are_known = true;
    fiber_wake(&became_known);
}

int placeholders_handle(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *told = NULL;

    int r = request->params.len ? json_parse(request->params, &told, err) : 0;
    if (r == 0)
        placeholders_take(told);
    return r;
}

void placeholders_await(void)
{
    SCOPED_TIMEOUT(HELLO_WAIT_MS);

    while (getenv("BERTH_PROFILE") && !are_known && fiber_wait(&became_known) == 0)
        continue;
    are_known = true; /* nobody is to wait again */
}

/* The agent's side of lib/protocol/spare.h. */
#include "agent/methods.h"

#include "agent/code/session.h"
#include "agent/exec/profile.h"
#include "agent/settings.h"
#include "agent/system/hostname.h"
#include "lib/base/tree.h"
#include "lib/json/json.h"
#include "lib/linux/cgroup.h"

#include <fcntl.h>

/* Held until the spare is taken, so that its interpreter does not expire meanwhile. */
static struct turn waiting;

static bool was_used(void)
{
    AUTO(closedir) DIR *files = tree_open(AT_FDCWD, settings.workspace_dir);

    return hostname_was_adopted() || (files && tree_next_name(files));
}

int spare_handle_prepare(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    struct slice unused;

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    profile_refresh(&unused);

    const struct language *language = language_find(json_get_string(params, "language") ?: "");
    if (language && !waiting.session) {
        session_join(&waiting, language, SESSION_DEFAULT);
        if (session_await_turn(&waiting) == 0)
            session_start(waiting.session, IGNORE_ERROR); /* a call that needs it will say why */
    }
    buf_puts(&request->result, was_used() ? "{\"used\":true}" : "{}");
    return 0;
}

int spare_handle_take(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;

    int r = json_parse(request->params, &params, err)
                ?: settings_from_controller(json_get(params, "settings"), err);
    const char *hostname = json_get_string(params, "hostname");

    /* A workstation's memory limit may have been lowered since init saw it. */
    if (r == 0 && hostname && cgroup_find(IGNORE_ERROR) == 0)
        r = cgroup_limit_work(err);
    if (r < 0 || (r = hostname_adopt(hostname, err)) < 0)
        return r;
    if (waiting.session)
        session_leave(&waiting);
    buf_puts(&request->result, "{}");
    return 0;
}

#include "controller/features/git/target.h"

#include "controller/features/git/mirror.h"
#include "controller/workspace/lifecycle.h"

#define LOCATE_TIMEOUT_MS (120 * 1000)

void target_free(struct target *target)
{
    if (target->workspace)
        workspace_unref(TAKE_PTR(target->workspace));
    free(TAKE_PTR(target->cwd));
}

struct inside_step target_step(const struct target *target, const char *name, const char *branch)
{
    return (struct inside_step){name, &target->url, branch, .cwd = target->cwd,
                                .remote = target->remote};
}

/* The workstation answers with the remote's address, and on a second line the top folder. */
static int locate(struct target *target, const char *cwd, struct error *err)
{
    AUTO_STEP struct inside_step step = target_step(target, "locate", NULL);
    SCOPED_TIMEOUT(LOCATE_TIMEOUT_MS);

    step.cwd = cwd;
    int r = link_require(target->workspace, GIT_PLAIN_SINCE, "cwd, or a remote but origin", err)
                ?: inside_run_checked(target->workspace, &step, err);
    if (r < 0)
        return r;
    char *top = step.output, *address = strsep(&top, "\n");
    target->cwd = xstrdup(top);
    if ((r = admit_repository(target->workspace, address, &target->url, err)) < 0)
        return r;
    target->admission = (enum admission)r;
    r = admit_check_reading(target->admission, err);
    return r < 0 ? error_wrap(err, r, "remote %s", target->remote) : 0;
}

int target_of_call(struct call *call, struct target *target, struct error *err)
{
    const char *cwd = arg_string(call, "cwd");
    AUTO_WORKSPACE struct workspace *found = NULL;

    target->remote = arg_string(call, "remote") ?: "origin";
    if (git_check_branch(target->remote, err) < 0)
        return error_set(err, EINVAL, "remote must be the name of a remote, such as origin");
    if (cwd || !streq(target->remote, "origin"))
        return workspace_of_call(call, WORKSPACE_MUST_EXIST, &found, err)
                   ?: workspace_wake_for_call(call, &target->workspace, err)
                          ?: locate(target, cwd, err);

    target->admission = ADMIT_RECORDED;
    return workspace_of_call(call, WORKSPACE_MUST_EXIST, &found, err)
               ?: mirror_recorded_url(found, &target->url, err)
                      ?: workspace_wake_for_call(call, &target->workspace, err);
}

#include "controller/workspace/trial.h"

#include "controller/workspace/lifecycle.h"

#define TRIAL_WORKSPACE "berth+trial" /* with HIDDEN_MARK */
#define NEIGHBOUR "neighbour+trial"

static struct fiber_lock trying;

static int erase_all(struct error *err)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    int r = 0;
    SCOPED_SHIELD();

    /* An older Berth called it "doctor+trial". */
    for (struct workspace **each = all; *each && r == 0; each++) {
        if (!streq(strchr((*each)->record.name, HIDDEN_MARK), "+trial"))
            continue;
        if ((*each)->record.state != WORKSPACE_DESTROYED)
            r = workspace_destroy(*each, err);
        r = r ?: workspace_erase(*each, err);
    }
    return r < 0 ? error_wrap(err, r, "cannot remove the trial workspace") : 0;
}

int trial_begin(struct error *err)
{
    int r = fiber_lock(&trying);

    if (r < 0)
        return error_sys(err, r, "another trial is under way");
    if ((r = erase_all(err)) < 0)
        fiber_unlock(&trying);
    return r;
}

int trial_start(const char *profile, struct mcp_request *request, struct workspace **trial,
                struct error *err)
{
    struct record record = workspace_default_record(TRIAL_WORKSPACE);

    record.profile = record_choice(bounded_profile_names, profile, PROFILE_HARDENED);
    AUTO_WORKSPACE struct workspace *made = workspace_add(&record);
    int r = workspace_wake(made, request, err);
    if (r == 0)
        *trial = TAKE_PTR(made);

    /* Its name means nothing to the owner. */
    const char *reason =
        r < 0 ? skip_prefix(err->message, "cannot start " TRIAL_WORKSPACE ": ") : NULL;
    return reason ? error_set(err, r, "%s", reason) : r;
}

int trial_start_neighbour(struct workspace **neighbour, struct error *err)
{
    struct record record = workspace_default_record(NEIGHBOUR);

    record.profile = PROFILE_HARDENED;
    *neighbour = workspace_add(&record);
    return workspace_wake(*neighbour, NULL, err);
}

int trial_end(struct error *err)
{
    int r = erase_all(err);

    fiber_unlock(&trying);
    return r;
}

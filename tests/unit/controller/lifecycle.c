/*
 * The life cycle of a workspace: every event in every state, and with each of its steps failing.
 * The records are in a real berth.db. The engine, the agent and the one feature are fakes.
 */
#include "controller/workspace/lifecycle.h"
#include "controller/base/background.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"
#include "lib/io/net.h"
#include "tests/unit/check.h"
#include "tests/unit/controller/lifecycle_table.h"
#include "tests/unit/controller/support/fake_backend.h"

#include <ftw.h>
#include <stdio.h>

#define FIRST_SYSTEM "first"
#define FIRST_IMAGE "image-1"

static int wrong;

static const struct setup {
    const char *name;
    enum workspace_state state;
    enum pending pending;
    enum presence first, second;
    bool lacks_files, is_new, is_woken;
    enum kind kind;
} setups[STATES] = {
    [PLANNED] = {"PLANNED", .lacks_files = true, .is_new = true},
    [FILLING] = {"FILLING", WORKSPACE_RUNNING, .first = STARTED},
    [STOPPED] = {"STOPPED", WORKSPACE_STOPPED, .first = CREATED},
    [RUNNING] = {"RUNNING", WORKSPACE_RUNNING, .first = STARTED, .is_woken = true},
    [UNLINKED] = {"UNLINKED", WORKSPACE_RUNNING, .first = STARTED},
    [NO_RUNTIME] = {"NO_RUNTIME", WORKSPACE_RUNNING, .first = ABSENT},
    [NO_FILES] = {"NO_FILES", WORKSPACE_STOPPED, .first = CREATED, .lacks_files = true},
    [DESTROYED] = {"DESTROYED", WORKSPACE_DESTROYED, .first = ABSENT},
    [TO_MAKE] = {"TO_MAKE", WORKSPACE_RUNNING, PENDING_STORAGE, .lacks_files = true},
    [TO_RUN] = {"TO_RUN", WORKSPACE_RUNNING, PENDING_RUNTIME, CREATED, .second = STARTED},
    [TO_STOP] = {"TO_STOP", WORKSPACE_STOPPED, PENDING_RUNTIME, .first = STARTED},
    [TO_DESTROY] = {"TO_DESTROY", WORKSPACE_DESTROYED, PENDING_RUNTIME, .first = STARTED},
    [SANDBOX] = {"SANDBOX", .lacks_files = true, .is_new = true, .is_woken = true,
                 .kind = KIND_SANDBOX},
    [ATTACHED] = {"ATTACHED", .lacks_files = true, .is_new = true, .is_woken = true,
                  .kind = KIND_ATTACHED},
};

static const char *const event_names[] = {"WAKE",    "JOIN",   "STOP",    "RECREATE",
                                          "UPGRADE", "HARDEN", "DESTROY", "RESTORE",
                                          "ERASE",   "FINISH", "ADOPT"};

static void must(int r, const struct error *err)
{
    if (r < 0) {
        fprintf(stderr, "%s\n", err->message);
        abort();
    }
}

static void clear_script(void)
{
    buf_free(&script.calls);
    memset(&script, 0, sizeof(script));
}

static void give_systems(struct record *record, const struct setup *setup)
{
    record_set(&record->system, FIRST_SYSTEM);
    json_set_bool(engine.systems, FIRST_SYSTEM, true);
    if (setup->pending != PENDING_STORAGE) {
        record_set(&record->image_id, FIRST_IMAGE);
        json_set_bool(engine.pins, FIRST_IMAGE, true);
    }
    if (setup->second) {
        record_set(&record->trial_system, "tried");
        json_set_bool(engine.systems, "tried", true);
    }
}

static struct workspace *set_up(enum state state)
{
    const struct setup *setup = &setups[state];
    AUTO_RECORD struct record record = workspace_default_record("one");
    struct workspace *workspace;
    struct error err;

    engine = (struct fake_engine){.runtimes = {ABSENT, setup->first, setup->second},
                                  .has_files = !setup->lacks_files,
                                  .systems = cJSON_CreateObject(),
                                  .pins = cJSON_CreateObject()};
    if (!setup->is_new)
        give_systems(&record, setup);
    record.kind = setup->kind;
    record.state = setup->state;
    record.pending = setup->pending;
    record.filling = state == FILLING;
    if (setup->kind == KIND_ATTACHED) {
        record_set(&record.backend, attached_backend.name);
        record.endpoint = xasprintf("unix:%s/agent", settings.data_dir);
    }
    if (setup->is_new) {
        workspace = workspace_add(&record);
    } else {
        must(docker_backend.prepare(&record, &err) ?: record_save(&record, &err) ?: workspaces_load(&err),
             &err);
        workspace = workspace_ref(TAILQ_FIRST(&workspaces));
    }
    if (setup->is_woken)
        must(workspace_wake(workspace, NULL, &err), &err);
    clear_script();
    return workspace;
}

static void tear_down(struct workspace *workspace)
{
    struct error err;

    background_stop();
    workspaces_unload();
    workspace_unref(workspace);
    fiber_group_stop(&fake_agents);
    cJSON_Delete(engine.systems);
    cJSON_Delete(engine.pins);
    must(database_query("DELETE FROM workspaces", NULL, NULL, &err), &err);
    clear_script();
}

static int bring_files(const struct record *record, UNUSED const void *context, struct error *err)
{
    return docker_backend.make_storage(record, err);
}

static int apply(enum event event, struct workspace *workspace, struct error *err)
{
    switch (event) {
    case WAKE:
        return workspace_wake(workspace, NULL, err);
    case JOIN:
        return workspace_join(workspace, err);
    case STOP:
        return workspace_stop(workspace, err);
    case RECREATE:
        return workspace_recreate(workspace, &(struct recreation){0}, NULL, err);
    case UPGRADE:
        return workspace_recreate(
            workspace, &(struct recreation){.keep_system = true, .keep_state = true}, NULL, err);
    case HARDEN:
        return workspace_recreate(workspace, &(struct recreation){.profile = "hardened"}, NULL,
                                  err);
    case DESTROY:
        return workspace_destroy(workspace, err);
    case RESTORE:
        return workspace_restore(workspace, NULL, false, err);
    case ERASE:
        return workspace_erase(workspace, err);
    case FINISH:
        workspace_finish_pending(workspace);
        return 0;
    case ADOPT:
        return workspace_adopt(workspace, bring_files, NULL, err);
    }
    abort();
}

static char *describe(const struct record *record)
{
    return xasprintf("%s%d%s%s%s%s", workspace_state_names[record->state], (int)record->generation,
                     record->profile == PROFILE_HARDENED ? " hardened" : "",
                     record->pending ? " pending" : "", record->filling ? " filling" : "",
                     record->trial_system ? " trying" : "");
}

static char *row_read;

static void read_row(const struct record *record)
{
    row_read = describe(record);
}

/* NULL if there is no row. */
static char *stored_record(void)
{
    struct error err;

    must(record_load_all(read_row, &err), &err);
    return TAKE_PTR(row_read);
}

/* The stored record, and whether the controller is connected or has forgotten the workspace. */
static char *outcome(const struct workspace *workspace)
{
    AUTO_FREE char *stored = stored_record();

    return xasprintf("%s%s%s", stored ?: "no row", workspace->link.up ? ", up" : "",
                     workspace->listed ? "" : ", gone");
}

static void check_row(const struct row *row)
{
    struct workspace *workspace = set_up(row->state);
    struct error err = {""};

    script.failing_call = row->failing;
    int r = apply(row->event, workspace, &err);
    AUTO_FREE char *found = outcome(workspace);
    const char *calls = buf_string(&script.calls);
    if (-r != row->error || !streq(found, row->outcome) || !streq(calls, row->calls) ||
        script.failing_call) {
        print_error("got {%s, %s, \"%s\", %s, \"%s\", \"%s\"} %s\n", setups[row->state].name,
                    event_names[row->event], row->failing ?: "", r ? strerrorname_np(-r) : "0",
                    found, calls, r ? err.message : "");
        wrong++;
    }
    tear_down(workspace);
}

static void check_transitions(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
        check_row(&transitions[i]);
}

static void check_failures(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
        check_row(&failures[i]);
}

static int running_runtimes(void)
{
    int count = 0;

    for (int i = 0; i < GENERATIONS; i++)
        count += engine.runtimes[i] == STARTED;
    return count;
}

static const char *broken_rule_of_systems(const struct row *row, const struct record *record)
{
    bool had_one = !setups[row->state].is_new;
    bool may_replace = row->event == RECREATE || row->event == HARDEN;
    const cJSON *system;

    if (engine.ran_unrecorded)
        return "a system and its image are recorded before it runs";
    if (had_one && (!json_get(engine.systems, FIRST_SYSTEM) || !names_system(record, FIRST_SYSTEM)))
        return "a system is kept, in use or set aside";
    if (had_one && streq(record->system, FIRST_SYSTEM) != (!may_replace || record->generation == 1))
        return "a recreation that succeeds gives a fresh system, and nothing else does";
    if (streq(record->system, FIRST_SYSTEM) && row->state != TO_MAKE &&
        !streq(record->image_id, FIRST_IMAGE))
        return "a system keeps its image";
    if (cJSON_GetArraySize(engine.pins) != (record->image_id != NULL) ||
        (record->image_id && !json_get(engine.pins, record->image_id)))
        return "the record's image is pinned, and no other";
    cJSON_ArrayForEach(system, engine.systems)
        if (!names_system(record, system->string))
            return "every system has a record, by which it can be pruned";
    return NULL;
}

/* What must hold whatever failed. Returns the rule that is broken, or NULL. */
static const char *broken_rule(const struct row *row, struct workspace *workspace)
{
    AUTO_FREE char *stored = stored_record(), *in_memory = describe(&workspace->record);
    bool had_work = !setups[row->state].lacks_files && row->state != FILLING;
    struct error err;

    if (workspace->lock.held || strstr(buf_string(&script.calls), "UNLOCKED"))
        return "the lock is held for each hook, and then released";
    if (stored && (!workspace->listed || !streq(stored, in_memory)))
        return "the record in memory is the stored one";
    if (had_work && row->event != ERASE && (!engine.has_files || !stored))
        return "only erasing loses files or their record";
    if (engine.has_files && !stored && row->event != ADOPT)
        return "files have a record";
    if (workspace->link.up && workspace->link.generation != workspace->record.generation)
        return "the link leads to the recorded runtime";
    const char *of_systems = stored ? broken_rule_of_systems(row, &workspace->record) : NULL;
    if (of_systems)
        return of_systems;
    if (!stored && engine.pins->child)
        return "an image is unpinned with its last workspace";
    if (!stored || row->state == NO_FILES)
        return NULL;

    if (workspace->record.state == WORKSPACE_DESTROYED) {
        bool erased = workspace_erase(workspace, &err) == 0 && !engine.has_files;

        return erased && engine.runtimes[workspace->record.generation] == ABSENT
                   ? NULL
                   : "it can be erased";
    }
    if (workspace_wake(workspace, NULL, &err) < 0 || !workspace->link.up)
        return "the next call starts it";
    if (running_runtimes() > 1)
        return "two runtimes never run on the same files";
    return workspace->record.pending ? "the next call leaves nothing pending" : NULL;
}

/* Returns false if the event has fewer steps than that. */
static bool check_failing_step(const struct row *row, int step)
{
    struct workspace *workspace = set_up(row->state);

    script.failing_step = step;
    apply(row->event, workspace, &(struct error){""});
    bool reached = script.steps >= TAKE_VALUE(script.failing_step, 0);
    const char *rule = broken_rule(row, workspace);
    if (rule) {
        print_error("%s in %s, with step %d failing, breaks \"%s\": %s\n", event_names[row->event],
                    setups[row->state].name, step, rule, buf_string(&script.calls));
        wrong++;
    }
    tear_down(workspace);
    return reached;
}

static void check_every_step(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
        for (int step = 1; check_failing_step(&transitions[i], step);)
            step++;
}

static void run_attached_machine(UNUSED void *unused)
{
    AUTO_FREE char *path = settings_data_path("agent");
    struct error err;
    AUTO_CLOSE int fd = net_listen_unix(path, &err);

    must(fd, &err);
    net_serve(fd, 8, fake_serve_agent, NULL);
}

static int run_checks(void *argument)
{
    void (**checks)(void) = argument;
    AUTO_GROUP struct fiber_group machine = {0};
    struct error err;

    /* There are thousands of commits, and no power cut. */
    must(database_open(&err)
             ?: database_query("COMMIT; PRAGMA synchronous = OFF; BEGIN", NULL, NULL, &err),
         &err);
    fiber_start(&machine, run_attached_machine, NULL);
    (*checks)();
    database_close();
    return TAKE_VALUE(wrong, 0);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

static int count_wrong(void (*checks)(void))
{
    AUTO_FREE char *folder = xasprintf("%s/lifecycle-XXXXXX", getenv("TMPDIR") ?: "/tmp");

    settings = (struct settings){.data_dir = mkdtemp(folder),
                                 .backend = "docker",
                                 .image = "image",
                                 .profile = "workstation",
                                 .network = "bridge"};
    int count = fiber_main(run_checks, (void *)&checks);
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    return count;
}

TEST(the_table_has_every_event_in_every_state)
{
    unsigned events[STATES] = {0};

    for (size_t i = 0; i < ARRAY_SIZE(transitions); i++)
        events[transitions[i].state] |= 1U << transitions[i].event;
    for (int i = 0; i < STATES; i++)
        assert_int_equal(events[i], (1U << (i == PLANNED ? ADOPT + 1 : ADOPT)) - 1);
}

TEST(each_event_in_each_state_stores_and_calls_what_the_table_says)
{
    assert_int_equal(count_wrong(check_transitions), 0);
}

TEST(a_step_or_a_hook_that_fails_is_undone_as_the_table_says)
{
    assert_int_equal(count_wrong(check_failures), 0);
}

TEST(whichever_step_fails_no_work_is_lost_and_the_next_call_succeeds)
{
    assert_int_equal(count_wrong(check_every_step), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_has_every_event_in_every_state),
        cmocka_unit_test(each_event_in_each_state_stores_and_calls_what_the_table_says),
        cmocka_unit_test(a_step_or_a_hook_that_fails_is_undone_as_the_table_says),
        cmocka_unit_test(whichever_step_fails_no_work_is_lost_and_the_next_call_succeeds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

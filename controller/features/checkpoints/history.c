#include "controller/features/checkpoints/history.h"

#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/tree.h"
#include "lib/io/budget.h"

#include <fcntl.h>

#define OPEN_FOR_MS 1500

/* Half of the controller's, so that records and the audit trail never wait for checkpoints. */
static struct budget threads = {"threads for checkpoints", 8, .used = 0};

struct history_settings history_settings;

struct use {
    struct history *history;
    const char *path;
    history_work *work;
    void *argument;
};

struct history *history_of(struct workspace *workspace)
{
    struct history *history = workspace_part(workspace, &checkpoints_feature);

    history->workspace = workspace;
    return history;
}

void history_free(void *part)
{
    struct history *history = part;

    db_close(history->db);
    free(history->failure);
    cJSON_Delete(history->lack);
}

/* A spare's store is made ahead too, or its first command would wait for that. */
bool history_is_wanted(const struct workspace *workspace)
{
    const struct record *record = &workspace->record;

    return history_settings.enabled &&
           (workspace_is_kept(workspace) ||
            (record_is_spare(record) && record->kind == KIND_WORKSPACE));
}

int history_check_agent(const struct workspace *workspace, struct error *err)
{
    if (!history_settings.enabled)
        return error_set(err, ENOTSUP, "the owner has turned checkpoints off (BERTH_CHECKPOINTS)");
    if (!history_is_wanted(workspace))
        return error_set(err, ENOTSUP, "%s is a sandbox, and only workspaces have checkpoints",
                         workspace->record.name);
    return workspace->link.up ? link_require(workspace, HISTORY_PROTOCOL, "checkpoints", err) : 0;
}

static char *path_of(const struct workspace *workspace)
{
    return xasprintf("%s/" HISTORY_FOLDER "/%s.db", settings.data_dir, workspace->record.id);
}

bool history_exists(const struct workspace *workspace)
{
    AUTO_FREE char *path = path_of(workspace);

    return access(path, F_OK) == 0;
}

static int close_on_thread(void *argument, UNUSED struct error *err)
{
    struct history *history = argument;

    db_close(TAKE_PTR(history->db));
    return 0;
}

static void close_store(struct history *history)
{
    SCOPED_SHIELD();

    fiber_lock(&history->db_lock);
    if (history->db)
        fiber_offload(close_on_thread, history, IGNORE_ERROR);
    fiber_unlock(&history->db_lock);
}

/* The holder of the turn may have a transaction open between its uses. */
static void close_when_unused(void *argument)
{
    struct history *history = argument;
    int r = 0;

    while (r == 0 && history->db) {
        r = fiber_sleep(history->used_ms + OPEN_FOR_MS - now_ms()) ?: fiber_lock(&history->turn);
        if (r == 0 && now_ms() >= history->used_ms + OPEN_FOR_MS)
            close_store(history);
        if (r == 0)
            fiber_unlock(&history->turn);
    }
    history->has_closer = false;
    history->workspace->onlookers--;
    workspace_let_go(history->workspace);
}

static int use_on_thread(void *argument, struct error *err)
{
    const struct use *use = argument;
    struct db **db = &use->history->db;

    int r = *db ? db_check(*db, err) : db_open(use->path, db, err);
    if (r < 0)
        return r;
    r = use->work(*db, use->argument, err);
    return db_check(*db, err) ?: r;
}

int history_use(struct history *history, history_work *work, void *argument, struct error *err)
{
    AUTO_FREE char *path = path_of(history->workspace);
    AUTO_SHARE struct budget_share thread = {0};

    int r = fiber_lock(&history->db_lock);
    if (r < 0)
        return error_sys(err, r, "cannot reach the checkpoints");
    r = history->workspace->listed ? budget_take(&threads, 1, &thread, err)
                                   : error_set(err, ENOENT, "the workspace has been pruned");
    r = r ?: fiber_offload(use_on_thread, &(struct use){history, path, work, argument}, err);
    history->used_ms = now_ms();
    fiber_unlock(&history->db_lock);

    if (history->db && !TAKE_VALUE(history->has_closer, true)) {
        workspace_ref(history->workspace)->onlookers++;
        background_start(close_when_unused, history);
    }
    return r;
}

/* A reader that is at work owns the flag until it is done. */
int history_forget_failure(struct history *history)
{
    int r = fiber_lock(&history->db_lock);
    if (r < 0)
        return r;
    bool has_failed = history->db && history->db->failed;
    fiber_unlock(&history->db_lock);
    if (has_failed)
        close_store(history);
    return 0;
}

int history_take_turn(struct history *history, struct fiber_lock **held, struct error *err)
{
    int r = fiber_lock(&history->turn);

    if (r < 0)
        return error_sys(err, r, "a checkpoint is still being saved");
    *held = &history->turn;
    r = history_forget_failure(history);
    return r < 0 ? error_sys(err, r, "cannot reach the checkpoints") : 0;
}

void history_delete(struct workspace *workspace)
{
    struct history *history = history_of(workspace);
    AUTO_FREE char *path = path_of(workspace);
    AUTO_FREE char *log = xasprintf("%s-wal", path);
    SCOPED_SHIELD();

    /* What still has it open goes on with a file that has no name, and cannot open it again. */
    fiber_lock(&history->db_lock);
    unlink(path);
    unlink(log);
    fiber_unlock(&history->db_lock);
}

void history_delete_strays(void)
{
    AUTO_FREE char *path = settings_data_path(HISTORY_FOLDER);
    AUTO(closedir) DIR *folder = tree_open(AT_FDCWD, path);

    for (const char *name; folder && (name = tree_next_name(folder));) {
        AUTO_FREE char *id = slice_to_string(SLICE(name, strcspn(name, ".")));
        const char *ending = name + strlen(id);

        if (workspace_is_uuid(id) && !workspace_by_id(id) &&
            (streq(ending, ".db") || streq(ending, ".db-wal")))
            unlinkat(dirfd(folder), name, 0);
    }
}

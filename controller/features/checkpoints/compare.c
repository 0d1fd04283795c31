#include "controller/features/checkpoints/compare.h"

#include "lib/json/filename.h"

#define WORKSPACE_FOLDER "/workspace"
#define NAMED_MAX 5

enum change {
    DELETED,
    MODIFIED,
    ADDED,
    CHANGES,
};

/* Names are chosen by rank: by the change, with git's own files and then folders last. */
struct tally {
    int64_t files[CHANGES], folders, unsaved_count;
    cJSON *ranked[3 * CHANGES], *unsaved;
};

void selection_release(struct selection *selection)
{
    buf_free(&selection->paths);
}

static int parse_path(const char *text, struct buf *path, struct error *err)
{
    AUTO_BUF struct buf bytes = {0};
    struct slice name;

    filename_unescape(&bytes, slice_of(skip_folder(text, WORKSPACE_FOLDER) ?: text));
    for (struct slice rest = buf_slice(&bytes); slice_split(&rest, '/', &name);)
        if (name.len && !slice_is(name, "."))
            checkpoint_path_append(path, name);
    if ((*text == '/' && !skip_folder(text, WORKSPACE_FOLDER)) || !*text ||
        (path->len && !checkpoint_path_is_valid(buf_slice(path))))
        return error_set(err, EINVAL,
                         "\"%.*s\" is no path in " WORKSPACE_FOLDER
                         ", which is all that checkpoints "
                         "cover; write it with no \"..\"",
                         SLICE_ARG(slice_of(text)));
    return 0;
}

int selection_set_paths(struct selection *selection, const cJSON *paths, struct error *err)
{
    const cJSON *text;

    if (cJSON_GetArraySize(paths) > COMPARE_PATHS_MAX)
        return error_set(err, E2BIG, "paths has more than %d; name their folders",
                         COMPARE_PATHS_MAX);
    cJSON_ArrayForEach(text, paths) {
        AUTO_BUF struct buf path = {0};

        int r = parse_path(json_as_string(text), &path, err);
        if (r < 0)
            return r;
        frame_put(&selection->paths, FRAME_SCOPE, buf_slice(&path));
    }
    return 0;
}

static bool selects(const struct selection *selection, struct slice path, bool above)
{
    struct frame scope;

    for (struct slice rest = buf_slice(&selection->paths); frame_next(&rest, &scope);)
        if (checkpoint_path_is_within(path, scope.payload) ||
            (above && checkpoint_path_is_within(scope.payload, path)))
            return true;
    return !selection->paths.len;
}

static bool exists(struct db *db, int64_t checkpoint)
{
    return DB_RUN(db, "SELECT 1 FROM checkpoints WHERE id = ?", DB_INT(checkpoint));
}

int selection_find(struct db *db, const char *text, int64_t *checkpoint, struct error *err)
{
    int64_t found = DB_RUN(db, "SELECT checkpoint FROM names WHERE name = ?", DB_TEXT(text));

    if (!found && slice_to_int(slice_of(text), 1, INT64_MAX, &found) < 0)
        found = 0;
    if (!exists(db, found))
        return error_set(err, ENOENT, "%s \"%.*s\"%s; workspace_changes lists them",
                         found && found < db_latest(db) ? "checkpoint" : "there is no checkpoint",
                         SLICE_ARG(slice_of(text)),
                         found && found < db_latest(db) ? " has been thinned out" : "");
    *checkpoint = found;
    return 0;
}

static int select_step(struct db *db, int64_t step, struct selection *selection, struct error *err)
{
    AUTO_ROWS sqlite3_stmt *row = DB_QUERY(
        db, "SELECT max(id), count(*), max(merged) FROM checkpoints WHERE step = ?", DB_INT(step));

    if (!step || !db_next(db, row))
        return error_set(err, ENOENT,
                         "no call has changed %s yet; workspace_changes lists the "
                         "checkpoints, and one of those can be named",
                         selection->paths.len ? "those paths" : "the workspace");
    if (!exists(db, step - 1) || sqlite3_column_int64(row, 2))
        return error_set(err, ESTALE,
                         "the checkpoints around that call have been thinned out; name one of "
                         "those that workspace_changes lists");
    selection->first = step - 1;
    selection->last = sqlite3_column_int64(row, 0);
    selection->step = selection->last - selection->first == sqlite3_column_int64(row, 1) ? 0 : step;
    return 0;
}

int selection_of_cause(struct db *db, const char *cause, struct selection *selection,
                       struct error *err)
{
    return select_step(
        db, DB_RUN(db, "SELECT step FROM checkpoints WHERE cause = ? LIMIT 1", DB_TEXT(cause)),
        selection, err);
}

static bool step_touches_selection(struct db *db, int64_t step, const struct selection *selection)
{
    AUTO_ROWS sqlite3_stmt *rows =
        DB_QUERY(db,
                 "SELECT path FROM checkpoints AS c JOIN versions ON born = c.id WHERE step = ?1"
                 " UNION ALL"
                 " SELECT path FROM checkpoints AS c JOIN versions ON died = c.id WHERE step = ?1",
                 DB_INT(step));

    while (db_next(db, rows))
        if (selects(selection, db_bytes(rows, 0), false))
            return true;
    return false;
}

int selection_of_last_call(struct db *db, struct selection *selection, struct error *err)
{
    int64_t step = INT64_MAX;

    do
        step = DB_RUN(db, "SELECT max(step) FROM checkpoints WHERE step < ?", DB_INT(step));
    while (step && selection->paths.len && !step_touches_selection(db, step, selection));
    return select_step(db, step, selection, err);
}

/* Each path has one row or two, the older first. */
static const char differing_sql[] =
    "WITH steps AS (SELECT id FROM checkpoints WHERE step = ?3) SELECT * FROM ("
    "  SELECT " VERSION_COLUMNS " FROM versions INDEXED BY by_birth"
    "    WHERE born > ?1 AND born <= ?2 AND (died IS NULL OR died > ?2)"
    "  UNION ALL SELECT " VERSION_COLUMNS " FROM versions INDEXED BY by_death"
    "    WHERE died > ?1 AND died <= ?2 AND born <= ?1"
    ") WHERE ?3 = 0 OR path IN (SELECT path FROM steps JOIN versions ON born = steps.id"
    "  UNION ALL SELECT path FROM steps JOIN versions ON died = steps.id) ORDER BY path, born";

void compare_each(struct db *db, const struct selection *selection, bool above,
                  compare_visitor *visit, void *context)
{
    static const struct version none;
    AUTO_ROWS sqlite3_stmt *rows = DB_QUERY(db, differing_sql, DB_INT(selection->first),
                                            DB_INT(selection->last), DB_INT(selection->step));
    AUTO_VERSION struct version one = {0}, other = {0};
    struct version *this = &one, *next = &other;

    for (version_next(db, rows, this); this->id;) {
        bool is_pair =
            version_next(db, rows, next) && slice_equal(this->entry.path, next->entry.path);
        const struct version *before = this->born <= selection->first ? this : &none;
        const struct version *after = is_pair ? next : before->id ? &none : this;
        bool was_folder = S_ISDIR(before->entry.mode), is_folder = S_ISDIR(after->entry.mode);

        if (!versions_are_equal(before, after) &&
            selects(selection, this->entry.path, above && was_folder && !is_folder))
            visit(before, after, context);
        if (is_pair) {
            version_next(db, rows, this);
        } else {
            struct version *done = this;
            this = next;
            next = done;
        }
    }
}

static bool is_of_git(struct slice path)
{
    struct slice name;

    while (slice_split(&path, '\0', &name))
        if (slice_is(name, ".git"))
            return true;
    return false;
}

static void count_change(const struct version *before, const struct version *after, void *context)
{
    struct tally *tally = context;
    const struct file_entry *entry = after->id ? &after->entry : &before->entry;
    enum change change = !before->id ? ADDED : after->id ? MODIFIED : DELETED;
    bool is_folder = S_ISDIR(entry->mode) && (!before->id || S_ISDIR(before->entry.mode));
    size_t group = is_folder ? 2 : is_of_git(entry->path);
    cJSON **names = &tally->ranked[group * CHANGES + change];

    ++*(is_folder ? &tally->folders : &tally->files[change]);
    *names = *names ?: cJSON_CreateArray();
    if (cJSON_GetArraySize(*names) < NAMED_MAX)
        cJSON_AddItemToArray(*names, version_short_path(entry));
    if (after->entry.unsaved > UNSAVED_YET && ++tally->unsaved_count <= NAMED_MAX)
        cJSON_AddItemToArray(tally->unsaved, version_describe_lack(entry, ""));
}

static cJSON *unless_zero(int64_t count)
{
    return count ? json_int(count) : NULL;
}

cJSON *compare_summarize(struct db *db, const struct selection *selection)
{
    AUTO_JSON cJSON *names = cJSON_CreateArray(), *unsaved = cJSON_CreateArray();
    struct tally tally = {.unsaved = unsaved};

    compare_each(db, selection, false, count_change, &tally);
    for (size_t i = 0; i < ARRAY_SIZE(tally.ranked); i++) {
        AUTO_JSON cJSON *ranked = tally.ranked[i];

        while (ranked && ranked->child && cJSON_GetArraySize(names) < NAMED_MAX)
            cJSON_AddItemToArray(names, cJSON_DetachItemFromArray(ranked, 0));
    }
    return JSON_OF({"added", unless_zero(tally.files[ADDED])},
                   {"modified", unless_zero(tally.files[MODIFIED])},
                   {"deleted", unless_zero(tally.files[DELETED])},
                   {"folders", unless_zero(tally.folders)},
                   {"paths", names->child ? TAKE_PTR(names) : NULL},
                   {"unsaved", unsaved->child ? TAKE_PTR(unsaved) : NULL},
                   {"unsavedCount", unless_zero(tally.unsaved_count)});
}

void compare_add_unsaved(struct db *db, int64_t born, size_t named_max, cJSON *object)
{
    AUTO_ROWS sqlite3_stmt *rows =
        DB_QUERY(db,
                 "SELECT " VERSION_COLUMNS " FROM versions INDEXED BY lacking"
                 " WHERE unsaved > 1 AND born BETWEEN ? AND ? AND died IS NULL",
                 DB_INT(born), DB_INT(born ?: INT64_MAX));
    AUTO_JSON cJSON *named = cJSON_CreateArray();
    AUTO_VERSION struct version version = {0};
    size_t count = 0;

    while (version_next(db, rows, &version))
        if (++count <= named_max)
            cJSON_AddItemToArray(named, version_describe_lack(&version.entry, ""));
    if (count)
        JSON_SET(object, {"unsaved", TAKE_PTR(named)}, {"unsavedCount", json_int((int64_t)count)});
}

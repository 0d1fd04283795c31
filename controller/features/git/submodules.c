#include "controller/features/git/submodules.h"

#include "controller/base/database.h"

#define REPOSITORIES_MAX 256
#define VERSIONS_MAX "--max-count=64" /* of .gitmodules, in each repository */
#define PUSHED_MAX 1000

/* A reading of the versions of one repository's .gitmodules. */
struct reading {
    const struct git_url *parent;
    const char *path;

    /* Gets each submodule on the parent's host. Anything but 0 ends the reading, and is its result.
     */
    int (*found)(const struct reading *reading, const struct git_url *url, struct error *err);
    void *context;
};

bool submodules_parse_entry(const struct git_url *parent, struct slice entry, struct git_url *url)
{
    struct slice key;

    slice_split(&entry, '\n', &key);
    AUTO_FREE char *address = slice_to_string(entry);

    /* Or a stranger's repository on one host could open those of the owner on another. */
    return address && git_url_resolve(parent, address, url, IGNORE_ERROR) == 0 &&
           streq(url->origin, parent->origin);
}

static int read_version(const struct reading *reading, struct slice commit, struct error *err)
{
    AUTO_FREE char *blob = xasprintf("%.*s:.gitmodules", SLICE_ARG(commit));
    AUTO_RUN struct git_run run = {GIT_ARGS("config", "--no-includes", "--null", "--blob", blob,
                                            "--get-regexp", "^submodule\\..*\\.url$"),
                                   .repository = reading->path};
    struct slice entry;
    struct git_url url;

    int r = git_run(&run, err);
    for (struct slice rest = buf_slice(&run.output); r == 0 && slice_split(&rest, '\0', &entry);) {
        if ((r = fiber_share()) < 0)
            return error_sys(err, r, "cannot read .gitmodules");
        if (submodules_parse_entry(reading->parent, entry, &url))
            r = reading->found(reading, &url, err);
    }
    return r;
}

static int read_versions(const struct reading *reading, const char *const *log, struct slice input,
                         struct error *err)
{
    AUTO_RUN struct git_run run = {log, reading->path, .input = input};
    struct slice commit;

    int r = git_run_checked(&run, err);
    for (struct slice rest = buf_slice(&run.output); r == 0 && slice_split(&rest, '\n', &commit);)
        r = read_version(reading, commit, err);
    return r;
}

static int read_history(const struct reading *reading, struct error *err)
{
    return read_versions(
        reading,
        GIT_ARGS("log", "--branches", "--tags", VERSIONS_MAX, "--format=%H", "--", ".gitmodules"),
        SLICE_NONE, err);
}

/* `submodules` is taken. */
static int query(const char *sql, const struct git_url *parent, cJSON *submodules, cJSON **rows,
                 struct error *err)
{
    AUTO_JSON cJSON *params =
        JSON_OF({"origin", json_string(parent->origin)},
                {"parent", json_string(parent->repository)}, {"submodules", submodules});

    return database_query(sql, params, rows, err);
}

static int was_pushed(const struct git_url *parent, const struct git_url *url, struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;

    return query("SELECT 1 FROM git_pushed_submodules"
                 "  WHERE origin = :origin AND parent = :parent AND submodule = :submodules",
                 parent, json_string(url->repository), &rows, err)
               ?: rows->child != NULL;
}

/* The repositories met so far, which are searched in this order. */
struct search {
    const struct git_url *wanted;
    struct git_url met[REPOSITORIES_MAX];
    size_t count;
};

static bool has_met(const struct search *search, const struct git_url *url)
{
    for (size_t i = 0; i < search->count; i++)
        if (git_url_same(&search->met[i], url))
            return true;
    return false;
}

static int meet(const struct reading *reading, const struct git_url *url, struct error *err)
{
    struct search *search = reading->context;
    bool is_wanted = git_url_same(url, search->wanted);

    if (!is_wanted && (search->count == REPOSITORIES_MAX || has_met(search, url)))
        return 0;
    int r = was_pushed(reading->parent, url, err);
    if (r != 0)
        return MIN(r, 0);
    if (!is_wanted)
        search->met[search->count++] = *url;
    return is_wanted;
}

int submodules_include(const struct workspace *workspace, const struct git_url *parent,
                       const struct git_url *wanted, struct error *err)
{
    AUTO_FREE struct search *search = NEW(struct search);
    int r = 0;

    search->wanted = wanted;
    search->met[search->count++] = *parent;
    for (size_t i = 0; i < search->count && r == 0; i++) {
        AUTO_FREE char *mirror = mirror_path(workspace, &search->met[i]);

        if (access(mirror, F_OK) == 0)
            r = read_history(&(struct reading){&search->met[i], mirror, meet, search}, err);
    }
    return r;
}

/* The names are an object's keys. Like the table, these two ignore case, as most hosts do. */
static int add_name(const struct reading *reading, const struct git_url *url, struct error *err)
{
    cJSON *names = reading->context;

    if (cJSON_HasObjectItem(names, url->repository))
        return 0;
    if (cJSON_GetArraySize(names) == PUSHED_MAX)
        return error_set(err, E2BIG,
                         "the commits of one push name at most %d submodules; push fewer",
                         PUSHED_MAX);
    json_set_bool(names, url->repository, true);
    return 0;
}

static int drop_name(const struct reading *reading, const struct git_url *url,
                     UNUSED struct error *err)
{
    cJSON *names = reading->context;

    cJSON_DeleteItemFromObject(names, url->repository);
    return !names->child;
}

int submodules_note_pushed(const struct staging *staging, const struct git_url *parent,
                           struct slice tips, struct error *err)
{
    AUTO_JSON cJSON *names = cJSON_CreateObject();

    if (!tips.len)
        return 0;
    /* By default, git would pass over the side of a merge whose change was not kept. */
    int r = read_versions(&(struct reading){parent, staging->path, add_name, names},
                          GIT_ARGS("log", "--simplify-merges", "--format=%H", "--stdin", "--not",
                                   "--branches", "--tags", "--", ".gitmodules"),
                          tips, err);
    if (r == 0 && names->child)
        r = read_history(&(struct reading){parent, staging->path, drop_name, names}, err);
    if (r < 0 || !names->child)
        return MIN(r, 0);
    return query("INSERT OR IGNORE INTO git_pushed_submodules"
                 "  SELECT :origin, :parent, key FROM json_each(:submodules)",
                 parent, TAKE_PTR(names), NULL, err);
}

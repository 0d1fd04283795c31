#include "agent/files/walk.h"

#include "agent/files/ignore.h"
#include "lib/base/fs.h"
#include "lib/io/fiber.h"

#define FOLDERS_MAX 100000
#define LINKS_NAMED_MAX 20

struct folder {
    char *path; /* with no slash at its end, so the root is "" */
    int64_t depth;
    const struct ignore *outer;
    struct ignore ignore;
    STAILQ_ENTRY(folder) link;
};

static struct folder *add_folder(struct walk *walk, struct slice path, int64_t depth,
                                 const struct ignore *outer)
{
    struct folder *folder = NEW(struct folder);

    *folder = (struct folder){slice_to_string(path), depth, .outer = outer};
    STAILQ_INSERT_TAIL(&walk->folders, folder, link);
    if (++walk->folder_count == FOLDERS_MAX)
        walk->cut = "there are too many folders; choose a deeper path";
    return folder;
}

static void note_link(struct walk *walk, const char *path)
{
    walk->links = walk->links ?: cJSON_CreateArray();
    if (walk->link_count++ < LINKS_NAMED_MAX)
        cJSON_AddItemToArray(walk->links, path_json(slice_of(path)));
}

/* Whether a link leads to something that would have been looked into. */
static bool hides_something(const struct walk *walk, const char *link, bool wanted, bool enters)
{
    struct stat st;

    return stat(link, &st) == 0 &&
           (S_ISDIR(st.st_mode) ? enters : S_ISREG(st.st_mode) && wanted && !walk->found);
}

static void visit(struct walk *walk, const struct folder *folder, const struct dirent *entry)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder->path, entry->d_name);
    struct slice inside = slice_of(path + walk->root_len + 1);
    struct stat st = {.st_mode = DTTOIF(entry->d_type)};
    bool wanted = pattern_glob_matches(walk->glob, inside);

    if (((wanted && walk->found) || entry->d_type == DT_UNKNOWN) && lstat(path, &st) < 0) {
        walk->unreadable += errno != ENOENT;
        return;
    }
    bool enters = (S_ISDIR(st.st_mode) || S_ISLNK(st.st_mode)) && folder->depth + 1 < walk->depth &&
                  !streq(entry->d_name, ".git") && pattern_glob_enters(walk->glob, inside);
    if (!wanted && !enters)
        return;

    if (entry->d_name[0] == '.' && !walk->include_hidden) {
        walk->hidden++;
    } else if (!walk->include_ignored &&
               ignore_matches(&folder->ignore, slice_of(path), S_ISDIR(st.st_mode))) {
        walk->ignored++;
    } else {
        if (wanted && walk->found)
            walk->found(walk, path, &st);
        if (S_ISDIR(st.st_mode) && enters)
            add_folder(walk, slice_of(path), folder->depth + 1, &folder->ignore);
        else if (S_ISLNK(st.st_mode) && hides_something(walk, path, wanted, enters))
            note_link(walk, path);
    }
}

static int read_folder(struct walk *walk, struct folder *folder)
{
    AUTO(closedir) DIR *dir = opendir(*folder->path ? folder->path : "/");
    struct dirent *entry;

    if (!dir)
        return -errno;
    ignore_read(&folder->ignore, folder->outer, folder->path);
    while (!walk->cut && (entry = readdir(dir))) {
        if ((entry->d_type == DT_REG && !walk->found) || streq(entry->d_name, ".") ||
            streq(entry->d_name, ".."))
            continue;
        if (now_ms() > walk->deadline || fiber_offload_cancelled())
            walk->cut = "it took too long; choose a deeper path";
        else
            visit(walk, folder, entry);
    }
    return 0;
}

/* The folders above the root are there for their rules alone. */
static struct folder *add_root(struct walk *walk, const char *root)
{
    const struct ignore *outer = NULL;

    walk->root_len = streq(root, "/") ? 0 : strlen(root);
    for (size_t len = 0; len < walk->root_len; len += strcspn(root + len + 1, "/") + 1) {
        struct folder *above = add_folder(walk, SLICE(root, len), 0, outer);

        ignore_read(&above->ignore, outer, above->path);
        outer = &above->ignore;
    }
    return add_folder(walk, SLICE(root, walk->root_len), 0, outer);
}

int walk_run(void *argument, struct error *err)
{
    struct walk *walk = argument;

    STAILQ_INIT(&walk->folders);
    struct folder *folder = add_root(walk, walk->root->real);
    int r = read_folder(walk, folder);
    while (r == 0 && !walk->cut && (folder = STAILQ_NEXT(folder, link)))
        walk->unreadable += read_folder(walk, folder) < 0;
    return r < 0 ? error_sys(err, r, "cannot list %s", walk->root->shown) : 0;
}

void walk_report_links(struct walk *walk, cJSON *result)
{
    if (!walk->link_count)
        return;
    json_set(result, "skippedLinks", TAKE_PTR(walk->links));
    if (walk->link_count > LINKS_NAMED_MAX)
        json_set_int(result, "moreSkippedLinks", (int64_t)(walk->link_count - LINKS_NAMED_MAX));
    json_set_string(result, "note", "Links are not followed; pass one as path to look through it.");
}

void walk_release(struct walk *walk)
{
    for (struct folder *folder; (folder = STAILQ_FIRST(&walk->folders));) {
        STAILQ_REMOVE_HEAD(&walk->folders, link);
        ignore_release(&folder->ignore);
        free(folder->path);
        free(folder);
    }
    cJSON_Delete(walk->links);
}

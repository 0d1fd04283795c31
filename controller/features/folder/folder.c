#include "controller/features/folder/folder.h"

#include "controller/base/settings.h"
#include "controller/copy/owner_path.h"
#include "lib/base/tree.h"
#include "lib/folder/name.h"
#include "lib/json/filename.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>

#define RECORD_NAME "folder.json"
#define RECORD_VERSION 1 /* of the lists too */
#define RECORD_MAX (16 * MIB)
#define LIST_MAX (512 * MIB)

static char *state_path(const char *id, const char *name)
{
    return xasprintf("%s/folders/%s/%s", settings.data_dir, id, name);
}

char *folder_file(const struct folder *folder, const char *name)
{
    return state_path(folder->id, name);
}

char *folder_path_of(const cJSON *spelled)
{
    AUTO_BUF struct buf bytes = {0};

    filename_unescape(&bytes, slice_of(json_as_string(spelled)));
    return json_as_string(spelled) ? slice_to_string(buf_slice(&bytes)) : NULL;
}

/* By identity, so that a bind mount of it is known too. */
static bool holds(const char *folder, const char *path)
{
    AUTO_FREE char *rest = path ? realpath(path, NULL) : NULL;
    struct stat wanted, st;

    for (char *slash = rest; slash && stat(folder, &wanted) == 0; slash = strrchr(rest, '/')) {
        if (slash != rest)
            *slash = '\0';
        if (stat(rest, &st) == 0 && st.st_dev == wanted.st_dev && st.st_ino == wanted.st_ino)
            return true;
        if (!strchr(rest + 1, '/'))
            break;
    }
    return false;
}

static const char *objection_to(const char *path)
{
    const struct passwd *user = getpwuid(getuid());

    if (streq(path, "/"))
        return "is the whole machine";
    if (holds(path, getenv("HOME")) || (user && holds(path, user->pw_dir)))
        return "is or holds your home folder";
    if (holds(path, settings.data_dir) || holds(path, settings.host_data_dir) ||
        holds(path, settings.env_file))
        return "holds Berth's own data";
    if (holds(settings.data_dir, path))
        return "is part of Berth's own data";
    return name_is_in_git(path) ? "is part of a .git" : NULL;
}

int folder_check(const char *typed, char **path, struct error *err)
{
    const char *home = getenv("HOME"), *below = skip_folder(typed, "~");
    AUTO_FREE char *expanded = home && below ? xasprintf("%s%s", home, below) : xstrdup(typed);
    AUTO_FREE char *real = realpath(expanded, NULL);
    struct stat st;

    if (!real || stat(real, &st) < 0)
        return error_errno(err, "cannot open the folder \"%s\"", typed);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "%s is not a folder; `berth cp` copies a file", real);
    const char *objection = objection_to(real);
    if (objection)
        return error_set(err, EPERM, "%s %s, so it is not copied; name a project's folder", real,
                         objection);
    *path = TAKE_PTR(real);
    return 0;
}

/* The last component is not resolved, so a link is included as a link. */
int folder_add_include(const char *folder, const char *typed, cJSON *includes, struct error *err)
{
    AUTO_FREE char *whole = *typed == '/' ? xstrdup(typed) : xasprintf("%s/%s", folder, typed);
    struct stat st;

    for (char *end = whole + strlen(whole); end > whole + 1 && end[-1] == '/';)
        *--end = '\0';
    if (lstat(whole, &st) < 0)
        return error_errno(err, "--include takes a path in %s, and cannot find \"%s\" there",
                           folder, typed);

    char *name = strrchr(whole, '/');
    *name++ = '\0';
    AUTO_FREE char *parent = realpath(whole, NULL), *real = xasprintf("%s/%s", parent ?: "", name);
    const char *below = skip_folder(real, folder);
    if (!below || !*below || !name_is_below(below + 1) || name_is_in_git(below))
        return error_set(err, EINVAL,
                         "--include takes a path below %s and outside .git, which \"%s\" is not",
                         folder, typed);

    AUTO_JSON cJSON *spelled = filename_json(slice_of(below + 1));
    if (!json_array_has(includes, json_as_string(spelled)))
        cJSON_AddItemToArray(includes, TAKE_PTR(spelled));
    return 0;
}

static int save_record(const char *id, const cJSON *record, struct error *err)
{
    AUTO_FREE char *state = state_path(id, ""), *file = state_path(id, RECORD_NAME);
    AUTO_BUF struct buf text = {0};

    json_print(&text, record);
    return fs_mkdirs(state, 0700, err) ?: fs_replace(file, buf_slice(&text), 0600, err);
}

int folder_remember(const char *id, const char *path, const cJSON *reach, struct error *err)
{
    AUTO_JSON cJSON *record =
        JSON_OF({"version", json_int(RECORD_VERSION)}, {"folder", filename_json(slice_of(path))},
                {"reach", cJSON_Duplicate(reach, false)}, {"includes", cJSON_CreateArray()},
                {"repositories", cJSON_CreateArray()});

    return save_record(id, record, err);
}

int folder_save(struct folder *folder, struct error *err)
{
    json_set(folder->record, "part",
             folder->part ? filename_json(slice_of(folder->part)) : json_string(NULL));
    return save_record(folder->id, folder->record, err);
}

static cJSON *read_record(const char *id)
{
    AUTO_FREE char *file = state_path(id, RECORD_NAME);
    cJSON *record = NULL;

    json_load(file, RECORD_MAX, &record, IGNORE_ERROR);
    return record;
}

char *folder_recall(const char *id, const char *what)
{
    AUTO_JSON cJSON *record = read_record(id);

    return folder_path_of(json_get(record, what));
}

void folder_forget(const char *id)
{
    AUTO_FREE char *state = state_path(id, "");

    tree_remove(AT_FDCWD, state);
}

bool folder_is_filled(const char *id)
{
    AUTO_JSON cJSON *record = read_record(id);

    return json_get(record, "bases");
}

static int wait_for_lock(void *argument, struct error *err)
{
    return flock(*(int *)argument, LOCK_EX) < 0
               ? error_errno(err, "cannot lock the folder's record")
               : 0;
}

static int load(struct folder *folder, struct error *err)
{
    AUTO_FREE char *file = folder_file(folder, RECORD_NAME);

    int r = json_load(file, RECORD_MAX, &folder->record, err);
    if (r < 0)
        return r;
    AUTO_FREE char *known = folder_path_of(json_get(folder->record, "folder"));
    if (json_get_int(folder->record, "version", 0) != RECORD_VERSION || !known)
        return error_set(err, EPROTONOSUPPORT, "%s is from a later version of Berth", file);

    /* A controller in a container has the input folder at a path of its own. */
    AUTO_FREE char *path = access(known, F_OK) == 0 ? xstrdup(known) : owner_path_to_ours(known);
    folder->part = folder_path_of(json_get(folder->record, "part"));
    if ((r = folder_check(path, &folder->path, err)) < 0)
        return error_wrap(err, r, "%s was made from a folder, which must be where it was",
                          folder->name);
    return 0;
}

int folder_open(const char *id, const char *name, struct folder_agent agent, struct folder **folder,
                struct error *err)
{
    AUTO_FREE char *state = state_path(id, ""), *scratch = state_path(id, "scratch");
    AUTO_FOLDER struct folder *opened = NEW(struct folder);

    *opened =
        (struct folder){xstrdup(id), xstrdup(name), .store = state_path(id, "store.git"),
                        .agent = agent, .lock = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (opened->lock < 0)
        return error_errno(err, "cannot open %s", state);
    int r = flock(opened->lock, LOCK_EX | LOCK_NB) == 0
                ? 0
                : fiber_offload_long(wait_for_lock, &opened->lock, err);
    if (r < 0) {
        fd_close(&opened->lock);
        return r;
    }
    tree_remove(AT_FDCWD, scratch);
    if ((r = load(opened, err) ?: fs_mkdirs(scratch, 0700, err)) == 0)
        *folder = TAKE_PTR(opened);
    return r;
}

void folder_free(struct folder *folder)
{
    AUTO_FREE char *scratch = folder_file(folder, "scratch");

    if (folder->lock >= 0)
        tree_remove(AT_FDCWD, scratch);
    fd_close(&folder->lock);
    cJSON_Delete(folder->record);
    free(folder->id);
    free(folder->name);
    free(folder->path);
    free(folder->part);
    free(folder->reach);
    free(folder->store);
    free(folder);
}

int folder_load_list(const struct folder *folder, const char *name, struct items *items,
                     struct error *err)
{
    AUTO_FREE char *file = folder_file(folder, name);
    int fd = open(file, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot read %s", file);
    AUTO_STREAM struct stream *stream = stream_from_fds(fd, -1);
    int r = wire_get_all(&(struct wire){.stream = stream}, items, err);
    return r < 0 ? error_wrap(err, r, "cannot read %s", file) : 0;
}

int folder_save_list(const struct folder *folder, const char *name, const struct items *items,
                     struct error *err)
{
    AUTO_FREE char *file = folder_file(folder, name);
    AUTO_BUF struct buf bytes = BUF_LIMITED(LIST_MAX);

    for (size_t i = 0; i < items->count; i++)
        item_encode(&bytes, &items->at[i]);
    item_encode(&bytes, &(struct item){.kind = ITEM_END});
    return buf_check(&bytes, "the list of files", err)
               ?: fs_replace(file, buf_slice(&bytes), 0600, err);
}

int folder_call(const struct folder *folder, const char *method, const char *path, cJSON *params,
                struct stream **stream, struct error *err)
{
    AUTO_FREE char *inside = xasprintf("./%s", path);
    AUTO_JSON cJSON *all = JSON_SET(params, {"path", filename_json(slice_of(inside))});

    return folder->agent.open(folder->agent.context, folder->id, method, all, stream, err);
}

#include "agent/services/store.h"

#include "lib/base/fs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#define FOLDER ".config/berth/services"
#define DEFINITION_SUFFIX ".conf"
#define STOPPED_SUFFIX ".stopped"

static char *path_of(const char *name, const char *suffix)
{
    return xasprintf("%s/" FOLDER "/%s%s", getenv("HOME") ?: "", name, suffix);
}

static bool exists(const char *name, const char *suffix)
{
    AUTO_FREE char *path = path_of(name, suffix);

    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool store_has(const char *name)
{
    return exists(name, DEFINITION_SUFFIX);
}

/* Hidden files are editors' and file managers' own. */
static int is_definition(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && slice_ends_with(slice_of(entry->d_name), DEFINITION_SUFFIX);
}

cJSON *store_list(void)
{
    AUTO_FREE char *folder = path_of("", "");
    AUTO_FREE struct dirent **entries = NULL;
    cJSON *names = cJSON_CreateArray();

    int count = scandir(folder, &entries, is_definition, alphasort);
    for (int i = 0; i < count; i++) {
        *strrchr(entries[i]->d_name, '.') = '\0';
        json_append_string(names, entries[i]->d_name);
        free(entries[i]);
    }
    return names;
}

int store_load(const char *name, struct definition **definition, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(DEFINITION_TEXT_MAX);
    AUTO_FREE char *path = path_of(name, DEFINITION_SUFFIX);
    struct stat st;

    int r = definition_check_name(name, err);
    if (r < 0)
        return r;
    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    if ((r = fs_read(path, &text, err)) < 0)
        return r;
    r = definition_parse(buf_slice(&text), definition, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

int store_save(const char *name, const struct definition *definition, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(DEFINITION_TEXT_MAX);
    AUTO_FREE char *folder = path_of("", ""), *path = path_of(name, DEFINITION_SUFFIX);

    definition_print(&text, definition);
    if (text.overflowed)
        return error_set(err, E2BIG,
                         "a definition may be %zu bytes at most; put the command in a script",
                         DEFINITION_TEXT_MAX);

    /* Its environment may hold passwords. */
    return fs_mkdirs(folder, 0755, err) ?: fs_replace(path, buf_slice(&text), 0600, err);
}

static int remove_file(const char *path, struct error *err)
{
    return unlink(path) < 0 && errno != ENOENT ? error_errno(err, "cannot remove %s", path) : 0;
}

int store_remove(const char *name, struct error *err)
{
    AUTO_FREE char *path = path_of(name, DEFINITION_SUFFIX);

    return remove_file(path, err) ?: store_set_stopped(name, false, err);
}

bool store_is_stopped(const char *name)
{
    return exists(name, STOPPED_SUFFIX);
}

int store_set_stopped(const char *name, bool stopped, struct error *err)
{
    AUTO_FREE char *path = path_of(name, STOPPED_SUFFIX);

    if (!stopped)
        return remove_file(path, err);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    return fd < 0 ? error_errno(err, "cannot make %s", path) : 0;
}

struct search {
    const char *origin;
    cJSON *ranks; /* of the services seen so far */
    struct error *err;
};

static int rank_of(struct search *search, const char *name, const struct definition *definition,
                   int depth)
{
    const cJSON *item;
    int rank = 0;

    json_set_int(search->ranks, name, 0);
    cJSON_ArrayForEach(item, definition->after) {
        const char *earlier = json_as_string(item);
        AUTO_DEFINITION struct definition *stored = NULL;

        if (streq(earlier, search->origin))
            return error_set(search->err, ELOOP,
                             "`after` goes in a circle, since %s comes after %s; remove one link",
                             name, search->origin);
        if (!json_get(search->ranks, earlier) && depth < CONTROL_SERVICES_MAX)
            store_load(earlier, &stored, IGNORE_ERROR);

        int r = stored ? rank_of(search, earlier, stored, depth + 1)
                       : (int)json_get_int(search->ranks, earlier, 0);
        if (r < 0)
            return r;
        rank = MAX(rank, r + 1);
    }
    json_set_int(search->ranks, name, rank);
    return rank;
}

int store_rank(const char *name, const struct definition *definition, struct error *err)
{
    AUTO_JSON cJSON *ranks = cJSON_CreateObject();

    return rank_of(&(struct search){name, ranks, err}, name, definition, 0);
}

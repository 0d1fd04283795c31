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
    const char *home = getenv("HOME");

    return xasprintf("%s/" FOLDER "/%s%s", home ? home : "", name, suffix);
}

char *store_path(const char *name)
{
    return path_of(name, DEFINITION_SUFFIX);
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
    AUTO_FREE char *path = store_path(name);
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
    AUTO_FREE char *folder = path_of("", ""), *path = store_path(name);

    definition_print(&text, definition);
    if (text.overflowed)
        return error_set(err, E2BIG,
                         "a definition may be %zu bytes at most; put the command in a script",
                         DEFINITION_TEXT_MAX);

    /* Its environment may hold passwords. */
    int r = fs_mkdirs(folder, 0755, err);
    return r < 0 ? r : fs_replace(path, buf_slice(&text), 0600, err);
}

static int remove_file(const char *path, struct error *err)
{
    return unlink(path) < 0 && errno != ENOENT ? error_errno(err, "cannot remove %s", path) : 0;
}

int store_remove(const char *name, struct error *err)
{
    AUTO_FREE char *path = store_path(name);

    int r = remove_file(path, err);
    return r < 0 ? r : store_set_stopped(name, false, err);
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

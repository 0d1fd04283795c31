#include "lib/folder/listing.h"

#include "lib/base/tree.h"
#include "lib/folder/name.h"
#include "lib/json/filename.h"

#include <fcntl.h>

#define NESTING_MAX 16 /* of repositories */
#define INCLUDE_DEPTH_MAX 128
#define ARGUMENTS_MAX 16
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct listing {
    const struct side *side;
    struct items *paths;
    struct wire *wire;
    char *no_repository; /* an empty one, by which git reads the ignore files of any folder */
};

static void listing_free(struct listing *listing)
{
    if (listing->no_repository)
        tree_remove(AT_FDCWD, listing->no_repository);
    free(listing->no_repository);
}

static int make_empty_repository(struct listing *listing, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/berth-list-XXXXXX", getenv("TMPDIR") ?: "/tmp");

    if (listing->no_repository)
        return 0;
    if (!mkdtemp(path))
        return error_errno(err, "cannot make %s", path);
    listing->no_repository = TAKE_PTR(path);

    AUTO_CLOSE int at = open(listing->no_repository, O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int head = openat(at, "HEAD", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (head < 0 || mkdirat(at, "objects", 0700) < 0 || mkdirat(at, "refs", 0700) < 0 ||
        fd_write_all(head, slice_of("ref: refs/heads/main\n")) < 0)
        return error_errno(err, "cannot fill %s", listing->no_repository);
    return 0;
}

static const char **add_words(const char **next, const char *const *words)
{
    while (*words)
        *next++ = *words++;
    return next;
}

/*
 * Where there is no git, there is seldom an ignore file for what package managers install. Without
 * --sparse, which came with git 2.35, git may write objects as it expands a sparse index.
 */
static int ls_files(struct listing *listing, const char *folder, bool is_repository,
                    const char *const *options, struct buf *out, struct error *err)
{
    const char *arguments[ARGUMENTS_MAX], **next = arguments;

    int r = is_repository ? 0 : make_empty_repository(listing, err);
    if (r < 0)
        return r;
    if (!is_repository)
        next = add_words(next, WORDS("--git-dir", listing->no_repository, "--work-tree=."));
    next = add_words(next, WORDS("ls-files", "-z", "--others", "--exclude-standard"));
    if (!is_repository)
        next = add_words(next, WORDS("-xnode_modules", "-x.venv", "-x__pycache__"));
    next = add_words(next, options);
    *add_words(next, WORDS("--sparse")) = NULL;
    buf_clear(out);
    if ((r = listing->side->git(folder, arguments, SLICE_NONE, out, err)) != -EIO)
        return r;
    *next = NULL;
    buf_clear(out);
    return listing->side->git(folder, arguments, SLICE_NONE, out, err);
}

static int name_ignored(struct listing *listing, const char *folder, const char *prefix,
                        bool is_repository, struct error *err)
{
    AUTO_BUF struct buf out = {0};
    struct slice name;

    int r = ls_files(listing, folder, is_repository, WORDS("--ignored", "--directory"), &out, err);
    for (struct slice rest = buf_slice(&out); r == 0 && slice_split(&rest, '\0', &name);) {
        AUTO_FREE char *path = xasprintf("%s%.*s", prefix, (int)name.len, name.data);

        r = wire_put(listing->wire, &(struct item){ITEM_IGNORED_TREE, .path = path}, err);
    }
    return r;
}

static bool names_encryption(const char *filter)
{
    struct slice word;

    for (struct slice rest = slice_of(SIDE_ENCRYPTING_FILTERS); slice_split(&rest, '|', &word);)
        if (memmem(filter, strlen(filter), word.data, word.len))
            return true;
    return false;
}

/* Such a filter is configured for as long as the repository is unlocked. */
static int is_unlocked(const struct side *side, const char *folder, struct error *err)
{
    AUTO_BUF struct buf out = {0};
    const char *key;

    int r =
        side->git(folder, WORDS("config", "--list", "--name-only", "-z"), SLICE_NONE, &out, err);
    for (struct slice rest = buf_slice(&out); r == 0 && (key = slice_next_string(&rest));)
        r = skip_prefix(key, "filter.") && names_encryption(key);
    return r;
}

/* Among the paths from `first` on. The repository may be one around the folder, which stays out. */
static int list_decrypted(struct listing *listing, const char *folder, const char *prefix,
                          size_t first, struct error *err)
{
    const struct side *side = listing->side;
    AUTO_BUF struct buf names = {0}, out = {0};
    const char *name, *filter;

    int r = is_unlocked(side, folder, err);
    if (r <= 0 || side->git(folder, WORDS("rev-parse"), SLICE_NONE, &out, err) == -EIO)
        return MIN(r, 0);
    for (size_t i = first; i < listing->paths->count; i++)
        buf_add_string(&names, slice_of(listing->paths->at[i].path + strlen(prefix)));
    r = buf_check(&names, "the list of files", err)
            ?: side->git(folder, WORDS("check-attr", "-z", "--stdin", "filter"), buf_slice(&names),
                         &out, err);

    for (struct slice rest = buf_slice(&out); r == 0 && (name = slice_next_string(&rest));) {
        AUTO_FREE char *path = xasprintf("%s%s", prefix, name);

        if (slice_next_string(&rest) && (filter = slice_next_string(&rest)) &&
            names_encryption(filter))
            r = items_add(listing->paths, &(struct item){ITEM_LISTED_DECRYPTED, .path = path}, err);
    }
    return r;
}

static int list_folder(struct listing *listing, const char *prefix, bool is_repository,
                       unsigned depth, struct error *err);

static int list_nested(struct listing *listing, const char *path, unsigned depth, struct error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", listing->side->root, path);
    AUTO_FREE char *real = realpath(folder, NULL), *git = xasprintf("%s/.git", folder);
    AUTO_FREE char *prefix = xasprintf("%s/", path);
    struct stat st;

    if (!streq(real, folder) || stat(folder, &st) < 0 || !S_ISDIR(st.st_mode))
        return items_add(listing->paths, &(struct item){ITEM_LISTED_UNTRACKED, .path = path}, err);
    if (depth == NESTING_MAX)
        return error_set(err, ELOOP,
                         "%s lies more than %d repositories deep; move it, or have git ignore it",
                         path, NESTING_MAX);

    bool is_repository = lstat(git, &st) == 0;
    int r = is_repository
                ? wire_put(listing->wire, &(struct item){ITEM_REPOSITORY, .path = path}, err)
                : 0;
    return r ?: list_folder(listing, prefix, is_repository, depth + 1, err);
}

/* "? PATH" is untracked, and a repository if it ends with a slash. Else "H MODE ID STAGE\tPATH". */
static int take_line(struct listing *listing, const char *prefix, struct slice line, unsigned depth,
                     struct error *err)
{
    bool is_tracked = !slice_eat(&line, "? ");
    bool is_submodule = is_tracked && slice_starts_with(slice_skip(line, 2), "160000");
    bool is_nested = slice_ends_with(line, "/");

    if (is_tracked && is_nested)
        return 0; /* a folder that a sparse checkout leaves out */
    if (is_tracked)
        slice_split(&line, '\t', &(struct slice){0});
    AUTO_FREE char *path =
        xasprintf("%s%.*s", prefix, (int)line.len - (is_nested && line.len), line.data);
    struct item item = {is_tracked ? ITEM_LISTED_TRACKED : ITEM_LISTED_UNTRACKED, .path = path};

    if (!name_is_below(path))
        return 0;
    return is_submodule || is_nested ? list_nested(listing, path, depth, err)
                                     : items_add(listing->paths, &item, err);
}

static int list_folder(struct listing *listing, const char *prefix, bool is_repository,
                       unsigned depth, struct error *err)
{
    const char *const *options = WORDS("-t", "--stage");
    AUTO_FREE char *folder = xasprintf("%s/%s", listing->side->root, prefix);
    AUTO_BUF struct buf out = {0};
    size_t first = listing->paths->count;
    struct slice line;

    /* Work can be taken out of a repository that was wrecked. The owner's rules are never guessed.
     */
    int r = ls_files(listing, folder, is_repository, options, &out, err);
    if (r == -EIO && is_repository && !listing->side->is_owners)
        r = ls_files(listing, folder, false, options, &out, err);
    if (r < 0)
        return error_wrap(err, r, "cannot list %s", folder);

    for (struct slice rest = buf_slice(&out); r == 0 && slice_split(&rest, '\0', &line);)
        r = take_line(listing, prefix, line, depth, err);
    if (r == 0 && listing->side->is_owners)
        r = list_decrypted(listing, folder, prefix, first, err);
    if (r == 0 && listing->side->is_first_copy)
        r = name_ignored(listing, folder, prefix, is_repository, err);
    return r;
}

/* A key counts only if it is named itself. The scan passes over whatever lies beyond a link. */
static int list_included(struct listing *listing, const char *path, unsigned depth,
                         struct error *err)
{
    AUTO_FREE char *whole = xasprintf("%s/%s", listing->side->root, path);
    AUTO(closedir) DIR *dir = depth < INCLUDE_DEPTH_MAX ? tree_open(AT_FDCWD, whole) : NULL;
    struct item item = {depth ? ITEM_LISTED_UNTRACKED : ITEM_LISTED_BY_NAME, .path = path};
    int r = 0;

    if (!dir)
        return items_add(listing->paths, &item, err);
    for (const char *name; r == 0 && (name = tree_next_name(dir));) {
        AUTO_FREE char *below = xasprintf("%s/%s", path, name);

        r = streq(name, ".git") ? 0 : list_included(listing, below, depth + 1, err);
    }
    return r;
}

int listing_make(const struct side *side, struct items *paths, struct wire *wire, struct error *err)
{
    CLEANUP(listing_free) struct listing listing = {side, paths, wire, NULL};
    const cJSON *include;

    int r = list_folder(&listing, "", side->in_repository, 0, err);
    cJSON_ArrayForEach(include, side->includes) {
        AUTO_BUF struct buf path = {0};

        filename_unescape(&path, slice_of(json_as_string(include)));
        if (r == 0 && name_is_below(buf_string(&path) ?: ""))
            r = list_included(&listing, buf_string(&path), 0, err);
    }
    return r;
}

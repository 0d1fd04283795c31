/* Which repositories, besides its own, a workspace may read with the owner's token. */
#include "controller/features/git/mirror.h"

#define REPOSITORIES_MAX 256
#define VERSIONS_MAX "--max-count=64" /* of .gitmodules, in each repository */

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

static int search_file(struct search *search, const struct git_url *parent, const char *mirror,
                       const char *blob, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("config", "--no-includes", "--null", "--blob", blob,
                                            "--get-regexp", "^submodule\\..*\\.url$"),
                                   .repository = mirror};
    struct slice entry, key;
    struct git_url url;

    int r = git_run(&run, err);
    for (struct slice rest = buf_slice(&run.output); r == 0 && slice_split(&rest, '\0', &entry);) {
        slice_split(&entry, '\n', &key);
        AUTO_FREE char *address = slice_to_string(entry);

        /* Or a stranger's repository on one host could open those of the owner on another. */
        if (git_url_resolve(parent, address, &url, IGNORE_ERROR) < 0 ||
            !streq(url.origin, parent->origin))
            continue;
        if (git_url_same(&url, search->wanted))
            return 1;
        if (search->count < REPOSITORIES_MAX && !has_met(search, &url))
            search->met[search->count++] = url;
    }
    return r;
}

static int search_history(struct search *search, const struct git_url *parent, const char *mirror,
                          struct error *err)
{
    AUTO_RUN struct git_run run = {
        GIT_ARGS("log", "--all", VERSIONS_MAX, "--format=%H", "--", ".gitmodules"),
        .repository = mirror};
    struct slice commit;

    int r = git_run_checked(&run, err);
    for (struct slice rest = buf_slice(&run.output); r == 0 && slice_split(&rest, '\n', &commit);) {
        AUTO_FREE char *blob = xasprintf("%.*s:.gitmodules", SLICE_ARG(commit));

        r = search_file(search, parent, mirror, blob, err);
    }
    return r;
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
            r = search_history(search, &search->met[i], mirror, err);
    }
    return r;
}

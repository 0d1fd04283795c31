#include "controller/features/folder/repository.h"

#include "lib/base/utf8.h"

#define STEP_LINE_MAX 1024

void repository_close(struct owners_repository *repository)
{
    free(repository->top);
    free(repository->git_dir);
    free(repository->common_dir);
    free(repository->branch);
    *repository = (struct owners_repository){0};
}

static int read_head(struct owners_repository *repository, struct error *err)
{
    AUTO_GIT struct local_git head = {WORDS("rev-parse", "--quiet", "--verify", "HEAD"),
                                      .folder = repository->top};
    AUTO_GIT struct local_git branch = {WORDS("symbolic-ref", "--quiet", "HEAD"),
                                        .folder = repository->top};

    int r = local_git_try(&head, err) ?: local_git_try(&branch, err);
    slice_copy(slice_of(local_git_line(&head)), repository->head, sizeof(repository->head));
    if (r == 0 && branch.exit_code == 0)
        repository->branch = xstrdup(local_git_line(&branch));
    return r;
}

bool repository_parse(const char *text, struct owners_repository *repository)
{
    char **places[] = {&repository->top, &repository->git_dir, &repository->common_dir};
    struct slice rest = slice_of(text), line;

    for (size_t i = 0; i < ARRAY_SIZE(places) && slice_split(&rest, '\n', &line); i++)
        *places[i] = slice_to_string(line);
    repository->is_sha256 = slice_is(rest, "sha256");
    return repository->is_sha256 || slice_is(rest, "sha1");
}

int repository_open(const char *path, struct owners_repository *repository, struct error *err)
{
    AUTO_GIT struct local_git git = {WORDS("rev-parse", "--path-format=absolute", "--show-toplevel",
                                           "--git-dir", "--git-common-dir", "--show-object-format"),
                                     .folder = path};

    int r = local_git_run(&git, err);
    if (r < 0)
        return r == -EIO && strstr(err->message, "not a git repository (or any") ? -ENOENT
               : r == -ENOENT                                                    ? -EIO
                                                                                 : r;
    if (!repository_parse(local_git_line(&git), repository))
        return error_set(err, EIO,
                         "this takes git 2.32 or later, and a path with no line break in it");
    return read_head(repository, err);
}

int repository_open_for(const struct folder *folder, const char *inside,
                        struct owners_repository *repository, struct error *err)
{
    size_t part_len = folder->part && *folder->part ? strlen(folder->part) + 1 : 0;
    AUTO_FREE char *top = xasprintf("%.*s%s%s", (int)(strlen(folder->path) - part_len),
                                    folder->path, *inside ? "/" : "", inside);

    int r = repository_open(top, repository, err);
    if (r == -ENOENT || (r == 0 && !streq(top, repository->top)))
        return error_set(err, ENOENT, "%s holds no repository", top);
    return r;
}

int repository_start_step(const struct folder *folder, const char *inside, const char *step,
                          cJSON *params, struct stream **stream, struct error *err)
{
    return folder_call(folder, "berth/folder/step", inside,
                       JSON_SET(params, {"step", json_string(step)}), stream, err);
}

int repository_hear_step(struct stream *stream, char **said, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(STEP_LINE_MAX);

    stream_finish(stream);
    int r = stream_read_line(stream, &line);
    utf8_mask_controls(line.data, line.len, "");
    struct slice words = buf_slice(&line);
    if (r <= 0 || !slice_eat(&words, "ok "))
        return error_set(err, EIO, "in the workspace: %s",
                         line.len ? buf_string(&line) : "a step gave no answer");
    *said = slice_to_string(words);
    return 0;
}

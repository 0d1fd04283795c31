#include "controller/features/git/copy.h"

#include "controller/features/git/git.h"
#include "controller/features/git/remote.h"

void copy_describe(const struct workspace *source, cJSON *traits)
{
    const struct repository *repository = repository_of(source);

    if (repository->url)
        json_set(traits, "git",
                 JSON_OF({"url", json_string(repository->url)},
                         {"branch", json_string(repository->branch)}));
}

/* An archive's services start by themselves, and could read any repository that it names. */
static int check_needs_no_trust(const struct git_url *url, struct error *err)
{
    AUTO_REMOTE struct git_remote remote = {0};

    int r = git_remote_open(url, &remote, err);
    return r < 0 || !remote.token ? r : error_set(err, EPERM, "that would use the owner's token");
}

int copy_record(struct workspace *copy, const cJSON *traits, bool is_fork, cJSON *notes,
                struct error *err)
{
    const char *address = json_get_string(json_get(traits, "git"), "url");
    const char *branch = json_get_string(json_get(traits, "git"), "branch");
    struct git_url url;

    if (!address)
        return 0;
    if (git_url_parse(address, &url, err) < 0 || (branch && git_check_branch(branch, err) < 0))
        return error_wrap(err, EINVAL, "its repository");
    if (is_fork || check_needs_no_trust(&url, err) == 0)
        return repository_record(copy, url.text, branch, err);
    cJSON_AddItemToArray(notes, json_format("Berth does not fetch or push for it yet, since %s. If "
                                            "you trust it, run `berth workspace set-remote %s %s`.",
                                            err->message, copy->record.name, url.text));
    return 0;
}

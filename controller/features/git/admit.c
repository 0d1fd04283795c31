#include "controller/features/git/admit.h"

#include "controller/features/git/rules.h"
#include "controller/features/git/submodules.h"

#define BURST 256
#define INTERVAL_MS 2000
#define REF_INTERVAL_MS 100 /* each pushed ref is an entry in the audit trail */

/* The search takes many processes, and Git LFS asks once for each file. */
static int is_submodule(const struct workspace *workspace, const struct git_url *recorded,
                        const struct git_url *url, struct error *err)
{
    struct repository *repository = repository_of(workspace);
    AUTO_FREE char *pair = xasprintf("%s %s/%s", recorded->text, url->origin, url->repository);

    if (json_array_has(repository->submodules, pair))
        return 1;
    int r = submodules_include(workspace, recorded, url, err);
    if (r > 0) {
        repository->submodules = repository->submodules ?: cJSON_CreateArray();
        json_append_string(repository->submodules, pair);
    }
    return r;
}

int admit_repository(const struct workspace *workspace, const char *asked, struct git_url *url,
                     struct error *err)
{
    struct git_url recorded;

    if (workspace->record.kind == KIND_SANDBOX || git_url_parse(asked, url, err) < 0)
        return ADMIT_NOT;
    bool has_remote = mirror_recorded_url(workspace, &recorded, err) == 0;
    if (has_remote && git_url_same(url, &recorded)) {
        *url = recorded;
        return ADMIT_RECORDED;
    }
    if (rules_list_repository(url))
        return ADMIT_LISTED;
    int r = has_remote ? is_submodule(workspace, &recorded, url, err) : 0;
    return r > 0 ? ADMIT_SUBMODULE : r;
}

static int refuse_unlisted(struct error *err)
{
    return error_set(err, EPERM,
                     "that is neither the workspace's own repository nor one that the owner has "
                     "listed; the owner can add it to BERTH_GIT_REPOS, and its host by name to "
                     "ALLOWED_GIT_HOSTS");
}

int admit_check_reading(enum admission admission, struct error *err)
{
    return admission == ADMIT_NOT ? refuse_unlisted(err) : 0;
}

int admit_check_writing(enum admission admission, const struct git_url *url, struct error *err)
{
    return rules_check_pushing(err)
               ?: admission < ADMIT_LISTED ? refuse_unlisted(err)
                                           : rules_check_push_to(url, err);
}

int admit_count_request(const struct workspace *workspace, struct error *err)
{
    struct repository *repository = repository_of(workspace);
    int64_t now = now_ms();

    repository->next_turn = MAX(repository->next_turn, now - BURST * INTERVAL_MS);
    if (repository->next_turn > now)
        return error_set(err, EAGAIN,
                         "this workstation pushes or fetches too often; wait a few seconds");
    repository->next_turn += INTERVAL_MS;
    return 0;
}

void admit_count_refs(const struct workspace *workspace, size_t count)
{
    repository_of(workspace)->next_turn += (int64_t)count * REF_INTERVAL_MS;
}

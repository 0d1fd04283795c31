#include "controller/features/git/token.h"

#include "controller/base/settings.h"
#include "lib/base/digest.h"

#define GITHUB_USER "x-access-token"
#define GITLAB_USER "oauth2"
#define BITBUCKET_USER "x-token-auth"
#define BEARER NULL /* no user name: Bitbucket Data Center takes a project's token only so */

/* The first match counts. Deploy tokens and app passwords need a name that only the owner knows. */
static const struct token_kind {
    const char *patterns;
    enum git_provider provider;
    const char *user;
} kinds[] = {
    {"gh[pousr]_*,github_pat_*", GIT_PROVIDER_GITHUB, GITHUB_USER},
    {"glcbt-*", GIT_PROVIDER_GITLAB, "gitlab-ci-token"},
    {"glpat-*,gldt-*", GIT_PROVIDER_GITLAB, GITLAB_USER},
    {"ATATT*", GIT_PROVIDER_BITBUCKET, "x-bitbucket-api-token-auth"},
    {"ATCTT*,ATBB*", GIT_PROVIDER_BITBUCKET, BITBUCKET_USER},
    {"BBDC-*", GIT_PROVIDER_BITBUCKET, BEARER},
};

static const struct token_kind *kind_of(const char *token)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (settings_list_has(kinds[i].patterns, token))
            return &kinds[i];
    return NULL;
}

enum git_provider git_token_provider(const char *token)
{
    const struct token_kind *kind = kind_of(token);

    return kind ? kind->provider : GIT_PROVIDER_UNKNOWN;
}

/* OAuth tokens and old ones have no prefix, which leaves the address to go by. */
static const char *usual_user(const char *token, const struct git_url *url)
{
    const struct token_kind *kind = kind_of(token);

    if (kind)
        return kind->user;
    if (streq(url->host, "bitbucket.org"))
        return BITBUCKET_USER;
    if (settings_list_has("gitlab.*", url->host))
        return GITLAB_USER;
    if (settings_list_has("scm/*/*,bitbucket/scm/*/*", url->repository))
        return BEARER;
    return GITHUB_USER;
}

char *git_token_authorization(const char *token, const char *user, const struct git_url *url)
{
    AUTO_BUF struct buf encoded = {0};

    user = user ?: usual_user(token, url);
    if (user == BEARER)
        return xasprintf("Bearer %s", token);

    AUTO_FREE char *login = xasprintf("%s:%s", user, token);
    base64_append(&encoded, slice_of(login));
    return xasprintf("Basic %s", buf_string(&encoded));
}

static bool is_one_word(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    return text.len > 0;
}

int git_logins_next(struct slice *list, struct git_login *login, struct error *err)
{
    struct git_login next = {0};

    while (!next.token.len) {
        if (!slice_split(list, ',', &next.token))
            return 0;
        next.token = slice_trim(next.token);
    }
    bool is_plain = is_one_word(next.token);
    slice_split(&next.token, '=', &next.host);
    if (slice_contains(next.token, ":"))
        slice_split(&next.token, ':', &next.user);
    if (!is_plain || !next.token.len || !next.host.len ||
        slice_span(next.host, LETTERS_AND_DIGITS ".-_:") != next.host.len)
        return error_set(err, EINVAL,
                         "write each entry as HOST=TOKEN or HOST=USER:TOKEN, with commas between, "
                         "and a host's name with no scheme or wildcard");
    *login = next;
    return 1;
}

int git_logins_check(const char *list, struct error *err)
{
    struct slice rest = slice_of(list);
    struct git_login login;
    int r;

    while ((r = git_logins_next(&rest, &login, err)) > 0)
        continue;
    return r;
}

#include "controller/features/git/remote.h"

#include "controller/base/env_file.h"
#include "controller/base/http_client.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/features/git/git.h"
#include "controller/features/git/rules.h"
#include "controller/features/git/token.h"
#include "lib/base/fs.h"

#define GITHUB "github.com"
#define PROBE_TIMEOUT_MS (30 * 1000)
#define CAPABILITY_LINE_MAX KIB
#define SHA256_CAPABILITY "object-format=sha256"
#define ADVERTISEMENT "/info/refs?service=git-upload-pack"

/* Gives the first of the allowed hosts other than GitHub, and returns how many there are. */
static size_t other_hosts(char **first)
{
    struct slice host;
    size_t count = 0;

    for (struct slice rest = slice_of(git_settings.hosts); slice_split(&rest, ',', &host);) {
        host = slice_trim(host);
        if (host.len && !slice_is_any_case(host, GITHUB) &&
            !slice_is_any_case(host, GITHUB ":443") && count++ == 0)
            *first = slice_to_string(host);
    }
    return count;
}

/*
 * Where GitHub is not allowed at all, the token can only be meant for the owner's own host. But
 * many shells carry a GITHUB_TOKEN, so one in GitHub's format leaves this machine for no other
 * host unless the owner has named it. Another provider's is never meant for GitHub.
 */
static bool token_belongs_to(const char *token, const struct git_url *url)
{
    enum git_provider provider = git_token_provider(token);
    bool github_allowed = rules_host_is_in(git_settings.hosts, &(struct git_url){.host = GITHUB});
    AUTO_FREE char *own_host = NULL;
    size_t others = other_hosts(&own_host);

    if (git_settings.token_host)
        return rules_host_is_in(git_settings.token_host, url);
    if (github_allowed && (provider == GIT_PROVIDER_GITHUB || provider == GIT_PROVIDER_UNKNOWN))
        return streq(url->host, GITHUB);
    if (!own_host || strchr(own_host, '*') || (github_allowed && others > 1))
        return false;
    return rules_host_is_in(own_host, url) && (url->is_loopback || provider != GIT_PROVIDER_GITHUB);
}

static const char *why_withheld(const char *token, bool is_of_host, const struct git_url *url)
{
    if (!token)
        return "If it is private, the owner must set GITHUB_TOKEN or BERTH_GIT_TOKENS in "
               "berth.env.";
    if (!is_of_host && !token_belongs_to(token, url))
        return "The owner's token was not sent: it belongs to another host (BERTH_GIT_TOKEN_HOST). "
               "BERTH_GIT_TOKENS can give this one its own.";
    if (!rules_allow_repository(url))
        return "The owner's token was not sent: this repository is not in BERTH_GIT_REPOS.";
    return NULL;
}

/* The env file as it is now. A missing one is empty. */
static int read_env_file(cJSON **file, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);

    int r = fs_read(settings.env_file, &text, err);
    if (r < 0 && r != -ENOENT)
        return r;
    r = env_file_parse(buf_slice(&text), file, err);
    return r < 0 ? error_wrap(err, r, "%s", settings.env_file) : 0;
}

/* From the file, else as it was at the start. Each goes into a header as it is. */
static int read_login(const cJSON *file, const char *name, const char *forbidden,
                      const char **value, struct error *err)
{
    const char *text = json_get_string(file, name);

    text = text && *text ? text : getenv(name) ?: "";
    if (strpbrk(text, forbidden))
        return error_set(err, EINVAL, "%s has a %s in it; the owner must correct that in berth.env",
                         name, strpbrk(text, "\r\n") ? "line break" : "colon");
    *value = *text ? text : NULL;
    return 0;
}

/* Leaves both NULL unless BERTH_GIT_TOKENS has an entry for the host. */
static int read_host_login(const cJSON *file, const struct git_url *url, char **token, char **user,
                           struct error *err)
{
    const char *list = NULL;
    struct git_login login;

    int r = read_login(file, "BERTH_GIT_TOKENS", "", &list, err);
    for (struct slice rest = slice_of(list);
         r >= 0 && (r = git_logins_next(&rest, &login, err)) > 0;) {
        AUTO_FREE char *host = slice_to_string(login.host), *each = slice_to_string(login.token);

        mask_add_secret(each);
        if (*token || !rules_host_is_in(host, url))
            continue;
        *token = TAKE_PTR(each);
        *user = login.user.len ? slice_to_string(login.user) : NULL;
    }
    return r < 0 ? error_wrap(err, r, "the owner must correct BERTH_GIT_TOKENS") : 0;
}

/* The header's value, less its scheme. */
static const char *credentials_of(const struct git_remote *remote)
{
    return remote->authorization ? strchr(remote->authorization, ' ') + 1 : NULL;
}

int git_remote_open(const struct git_url *url, struct git_remote *remote, struct error *err)
{
    AUTO_JSON cJSON *file = NULL;
    AUTO_FREE char *host_token = NULL, *host_user = NULL;
    const char *token = NULL, *user = NULL;

    if (!rules_host_is_in(git_settings.hosts, url))
        return error_set(err, EPERM,
                         "%s is not an allowed git host (%s); the owner can add it to "
                         "ALLOWED_GIT_HOSTS",
                         url->host, git_settings.hosts);
    int r = read_env_file(&file, err) ?: read_login(file, "GITHUB_TOKEN", "\r\n", &token, err);
    r = r ?: read_login(file, "BERTH_GIT_USER", "\r\n:", &user, err);
    r = r ?: read_host_login(file, url, &host_token, &host_user, err);
    if (r < 0)
        return r;

    mask_add_secret(token);
    if (host_token) {
        token = host_token;
        user = host_user;
    }
    *remote = (struct git_remote){
        .url = *url, .is_of_host = host_token, .withheld = why_withheld(token, host_token, url)};
    if (remote->withheld)
        return 0;
    remote->authorization = git_token_authorization(token, user, url);
    remote->token = xstrdup(token);
    mask_add_secret(credentials_of(remote));
    return 0;
}

void git_remote_close(struct git_remote *remote)
{
    free(TAKE_PTR(remote->token));
    free(TAKE_PTR(remote->authorization));
}

void git_remote_mask(const struct git_remote *remote, struct buf *text)
{
    mask_overwrite(text, credentials_of(remote));
    mask_overwrite(text, remote->token);
}

bool git_remote_shows_token(const struct git_remote *remote, const char *text)
{
    return remote->token && (strstr(text, remote->token) || strstr(text, credentials_of(remote)));
}

static const char *advice_on_token(const struct git_remote *remote)
{
    if (remote->is_of_host)
        return "The host refused the owner's token. The owner can replace its entry of "
               "BERTH_GIT_TOKENS in berth.env; no restart is needed.";
    return "The host refused the owner's token. The owner can replace GITHUB_TOKEN in berth.env, "
           "or set BERTH_GIT_USER if it needs a user name; no restart is needed.";
}

const char *git_remote_advice(const struct git_remote *remote, const char *complaint)
{
    if (strstr(complaint, "could not read Username") || strstr(complaint, "error: 401"))
        return remote->withheld ?: advice_on_token(remote);
    if (strstr(complaint, "error: 403"))
        return remote->withheld ?: "The owner's token lacks the permission for this.";
    if (strstr(complaint, "' not found"))
        return remote->withheld ?: "Check the address, and that the owner's token may see it.";
    if (strstr(complaint, "certificate"))
        return "If the host has a private certificate authority, the owner must set "
               "BERTH_CA_FILE.";
    return NULL;
}

bool git_remote_was_redirected(const char *complaint)
{
    return strstr(complaint, "The requested URL returned error: 30");
}

static void configure_probe(CURL *curl, void *context)
{
    const struct git_remote *remote = context;

    if (remote->url.is_loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (settings.ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file);
}

/* Git's first request, for what git does not pass on of the answer. */
static int probe(struct git_remote *remote, struct http_response *response, struct error *err)
{
    AUTO_FREE char *url = xasprintf("%s" ADVERTISEMENT, remote->url.text);
    AUTO_FREE char *login =
        remote->token ? xasprintf("Authorization: %s", remote->authorization) : NULL;
    const char *const headers[] = {"User-Agent: git/2", "Git-Protocol: version=2", login, NULL};

    return http_open(&(struct http_request){"GET", url, headers, .configure = configure_probe,
                                            .context = remote},
                     response, err);
}

int git_remote_uses_sha256(struct git_remote *remote, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf line = BUF_LIMITED(CAPABILITY_LINE_MAX);
    SCOPED_TIMEOUT(PROBE_TIMEOUT_MS);

    int r = probe(remote, &response, err);
    if (r < 0)
        return r;
    if (response.status != 200)
        return error_set(err, EIO, "the host answered %ld; try again", response.status);
    while ((r = stream_read_line(response.body, &line)) > 0)
        if (line.len && memmem(line.data, line.len, SHA256_CAPABILITY, strlen(SHA256_CAPABILITY)))
            return 1;
    return r < 0 ? error_sys(err, r, "cannot read the host's answer") : 0;
}

static int ask_where(struct git_remote *remote, struct git_url *target, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf address = {0};
    SCOPED_TIMEOUT(PROBE_TIMEOUT_MS);

    int r = probe(remote, &response, err);
    if (r < 0)
        return r;
    struct slice location = slice_trim(http_header(&response, "Location"));
    if (!slice_ends_with(location, ADVERTISEMENT))
        return error_set(err, EINVAL,
                         "it leads to no repository, perhaps to a page for signing in");
    buf_puts(&address, *location.data == '/' ? remote->url.origin : "");
    buf_append(&address, slice_head(location, location.len - strlen(ADVERTISEMENT)));
    git_remote_mask(remote, &address);
    return git_url_parse(buf_string(&address), target, err);
}

int git_remote_follow(struct git_remote *remote, struct error *err)
{
    struct git_remote next = {0};
    struct git_url target = {0};

    int r = ask_where(remote, &target, err);
    if (r == 0 && target.is_loopback && !remote->url.is_loopback)
        r = error_set(err, EPERM, "it leads to this machine");
    if (r < 0 || (r = git_remote_open(&target, &next, err)) < 0)
        return error_wrap(err, r, "cannot follow the redirect from %s", remote->url.text);
    git_remote_close(remote);
    *remote = next;
    return 0;
}

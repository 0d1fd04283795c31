#include "controller/features/git/url.h"

#include "lib/base/buf.h"
#include "lib/base/utf8.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#define EXAMPLE "write it as https://github.com/OWNER/NAME"

static bool is_made_of(struct slice text, const char *allowed)
{
    return text.len > 0 && slice_span(text, allowed) == text.len;
}

static bool is_loopback(const char *name)
{
    struct in_addr address;

    return streq(name, "localhost") ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

/* Such as 2130706433 or 0x7f.1, which git would take for 127.0.0.1 and the owner's patterns not. */
static bool is_disguised_address(const char *name)
{
    struct in_addr address;

    return inet_aton(name, &address) && inet_pton(AF_INET, name, &address) != 1;
}

static int parse_host(struct slice authority, bool is_ssh, struct git_url *url, struct error *err)
{
    int64_t usual_port = url->is_plain ? 80 : 443, port = usual_port;
    struct slice given = SLICE_NONE;
    char name[GIT_HOST_MAX];

    if (memchr(authority.data, '@', authority.len))
        return error_set(err, EINVAL,
                         "a repository's address must hold no user name or password; the owner "
                         "gives the token to Berth as GITHUB_TOKEN");
    slice_split(&authority, ':', &given);
    if (!is_made_of(given, LETTERS_AND_DIGITS ".-_") || !slice_copy(given, name, sizeof(name)) ||
        (authority.len && !is_ssh && slice_to_int(authority, 1, UINT16_MAX, &port) < 0))
        return error_set(err, EINVAL, "that is not a repository's address; " EXAMPLE);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);

    if (is_disguised_address(name))
        return error_set(err, EINVAL, "write the address %s as four decimal numbers", name);
    url->is_loopback = is_loopback(name);
    if (url->is_plain && !url->is_loopback)
        return error_set(err, EINVAL, "plain HTTP is for loopback only; use https://%s", name);
    if (port == usual_port)
        snprintf(url->host, sizeof(url->host), "%s", name);
    else
        snprintf(url->host, sizeof(url->host), "%s:%u", name, (uint16_t)port);
    snprintf(url->origin, sizeof(url->origin), "http%s://%s", url->is_plain ? "" : "s", url->host);
    return 0;
}

/* Dots and escapes could make a server read another path than the owner's patterns saw. */
static bool is_plain_segment(struct slice segment)
{
    if (!segment.len || is_made_of(segment, "."))
        return false;
    for (; segment.len; segment = slice_skip(segment, 1))
        if (!slice_starts_with(segment, "%20") &&
            !is_made_of(slice_head(segment, 1), LETTERS_AND_DIGITS "._~+-"))
            return false;
    return true;
}

static int parse_path(struct slice path, struct git_url *url, struct error *err)
{
    struct slice segment;

    while (slice_ends_with(path, "/"))
        path.len--;
    if (path.len >= sizeof(url->repository))
        return error_set(err, EINVAL, "a repository's path has at most %d bytes", GIT_PATH_MAX - 1);
    bool plain = path.len && slice_copy(path, url->repository, sizeof(url->repository));
    for (struct slice rest = path; slice_split(&rest, '/', &segment);)
        plain &= is_plain_segment(segment);
    plain &= !slice_ends_with(path, "/.git") && !slice_ends_with(path, ".git.git");
    if (!plain)
        return error_set(err, EINVAL, "that address names no repository on %s; " EXAMPLE,
                         url->host);

    snprintf(url->text, sizeof(url->text), "%s/%s", url->origin, url->repository);
    if (slice_ends_with(path, ".git"))
        url->repository[path.len - strlen(".git")] = '\0';
    return 0;
}

int git_url_parse(const char *text, struct git_url *url, struct error *err)
{
    struct slice rest = slice_trim(slice_of(text ?: "")), authority = slice_of("");
    struct git_url parsed = {.is_plain = slice_eat(&rest, "http://")};
    bool is_scp = !parsed.is_plain && slice_eat(&rest, "git@");
    bool is_ssh = !parsed.is_plain && !is_scp && slice_eat(&rest, "ssh://git@");

    if (!parsed.is_plain && !is_scp && !is_ssh)
        slice_eat(&rest, "https://");
    slice_split(&rest, is_scp ? ':' : '/', &authority);
    int r = parse_host(authority, is_ssh, &parsed, err) ?: parse_path(rest, &parsed, err);
    if (r == 0)
        *url = parsed;
    return r;
}

int git_url_resolve(const struct git_url *parent, const char *text, struct git_url *url,
                    struct error *err)
{
    struct slice rest = SLICE(text, strlen(text)), base = SLICE(parent->text, strlen(parent->text));

    if (!slice_starts_with(rest, "./") && !slice_starts_with(rest, "../"))
        return git_url_parse(text, url, err);
    for (;;) {
        if (slice_eat(&rest, "./"))
            continue;
        if (!slice_eat(&rest, "../"))
            break;
        if (base.len == strlen(parent->origin))
            return error_set(err, EINVAL, "\"%s\" leads out of %s", text, parent->origin);
        base.len = (size_t)((const char *)memrchr(base.data, '/', base.len) - base.data);
    }

    AUTO_FREE char *joined = xasprintf("%.*s/%s", (int)base.len, base.data, rest.data);
    return git_url_parse(joined, url, err);
}

bool git_url_same(const struct git_url *a, const struct git_url *b)
{
    return streq(a->origin, b->origin) && streq(a->repository, b->repository);
}

/* Git's own rules for a ref, less the names that it would read as an option or a forced push. */
int git_check_branch(const char *name, struct error *err)
{
    struct slice whole = slice_of(name), part;
    bool valid = whole.len && utf8_is_text(whole) && !strchr("-+", *name) &&
                 !strchr("./", name[whole.len - 1]) && !strpbrk(name, " ~^:?*[\\\177") &&
                 !strstr(name, "..") && !strstr(name, "@{") && !streq(name, "@") &&
                 !streq(name, "HEAD") && !skip_prefix(name, "refs/");

    for (size_t i = 0; i < whole.len; i++)
        valid &= (unsigned char)name[i] >= ' ';
    for (struct slice rest = whole; slice_split(&rest, '/', &part);)
        valid &= part.len && *part.data != '.' && !slice_ends_with(part, ".lock");
    if (whole.len > GIT_BRANCH_MAX)
        return error_set(err, EINVAL,
                         "branch: that is not the name of a branch, which has at most %d bytes",
                         GIT_BRANCH_MAX);
    if (!valid)
        return error_set(err, EINVAL,
                         "branch: \"%.*s\" is not the name of a branch, such as main or fix/login",
                         SLICE_ARG(whole));
    return 0;
}

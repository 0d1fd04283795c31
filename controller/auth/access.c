#include "controller/auth/access.h"

#include "controller/auth/grant.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"

#define TOKEN_MIN 16
#define TOKEN_MAX 256
#define MADE_TOKEN_DIGITS 48
#define HOST_MAX 256

/* The characters that stand for themselves in a URL's path and in a header. */
#define TOKEN_CHARACTERS LETTERS_AND_DIGITS "-._~+=/"

static char token[TOKEN_MAX + 1];

int access_check_token(struct slice text, const char *source, const char *fix, struct error *err)
{
    char copy[TOKEN_MAX + 1];

    if (text.len < TOKEN_MIN || !slice_copy(text, copy, sizeof(copy)) ||
        strspn(copy, TOKEN_CHARACTERS) != text.len)
        return error_set(err, EINVAL, "%s must be %d to %d letters, digits or -._~+=/; %s", source,
                         TOKEN_MIN, TOKEN_MAX, fix);
    return 0;
}

static int adopt(struct slice text, const char *source, struct error *err)
{
    slice_copy(text, token, sizeof(token));
    return access_check_token(text, source, "remove it, and Berth makes a token", err);
}

int access_load_token(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("token");
    AUTO_BUF struct buf stored = BUF_LIMITED(2 * TOKEN_MAX);

    if (settings.token)
        return adopt(slice_of(settings.token), "BERTH_TOKEN", err);
    int r = fs_read(path, &stored, err);
    if (r != -ENOENT)
        return r ?: adopt(slice_trim(buf_slice(&stored)), path, err);

    random_hex(token, MADE_TOKEN_DIGITS + 1);
    buf_printf(&stored, "%s\n", token);
    return fs_replace(path, buf_slice(&stored), 0600, err);
}

const char *access_token(void)
{
    return token;
}

static struct slice bearer_token(struct slice authorization)
{
    struct slice scheme = SLICE_NONE;

    slice_split(&authorization, ' ', &scheme);
    return slice_is_any_case(scheme, "Bearer") ? slice_trim(authorization) : slice_of("");
}

bool access_bears(struct slice authorization, const char *secret)
{
    return digest_equal_secret(bearer_token(authorization), slice_of(secret));
}

bool access_identify(struct slice path, struct slice authorization, struct principal *client)
{
    bool in_path = slice_eat(&path, "/mcp/") && path.len;
    struct slice shown = in_path ? path : bearer_token(authorization);

    if (!shown.len || !digest_equal_secret(shown, slice_of(token)))
        return grant_by_token(shown, !in_path, client);
    *client = (struct principal){ROLE_ASSISTANT, .via = "http"};
    return true;
}

static const struct url *public_url(void)
{
    static const char *parsed; /* a setting's text is never freed */
    static struct url url;

    if (TAKE_VALUE(parsed, settings.public_url) != settings.public_url) {
        url_free(&url);
        url_parse(settings.public_url, &url, IGNORE_ERROR);
    }
    return &url;
}

const char *access_public_origin(void)
{
    return public_url()->origin;
}

/* Takes the port and any brackets off. */
static bool name_of_host(struct slice host, char name[HOST_MAX])
{
    struct slice bare = SLICE_NONE;
    int64_t port;

    if (slice_eat(&host, "[")) {
        slice_split(&host, ']', &bare);
        slice_eat(&host, ":");
    } else {
        slice_split(&host, ':', &bare);
    }
    return (!host.len || slice_to_int(host, 0, UINT16_MAX, &port) == 0) &&
           slice_copy(bare, name, HOST_MAX);
}

bool access_is_own_host(struct slice host)
{
    char name[HOST_MAX];

    return name_of_host(host, name) &&
           (settings_list_has("localhost,127.0.0.1,::1", name) || streq(name, settings.host) ||
            streq(name, settings.published_on));
}

bool access_allows_host(struct slice host)
{
    char whole[HOST_MAX], name[HOST_MAX];

    if (!name_of_host(host, name) || !slice_copy(host, whole, sizeof(whole)))
        return false;
    return access_is_own_host(host) || settings_list_has(settings.allowed_hosts, name) ||
           settings_list_has(settings.allowed_hosts, whole) ||
           (public_url()->host && strcasecmp(name, public_url()->host) == 0);
}

bool access_allows_origin(struct slice origin)
{
    return (slice_eat(&origin, "http://") || slice_eat(&origin, "https://")) &&
           access_allows_host(origin);
}

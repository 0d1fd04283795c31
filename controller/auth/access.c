#include "controller/auth/access.h"

#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"

#define TOKEN_MIN 16
#define TOKEN_MAX 256
#define MADE_TOKEN_DIGITS 48
#define HOST_MAX 256

/* The characters that stand for themselves in a URL's path and in a header. */
#define TOKEN_CHARACTERS LETTERS_AND_DIGITS "-._~+=/"

static char token[TOKEN_MAX + 1], metrics_token[TOKEN_MAX + 1];

static int adopt(char *into, struct slice text, const char *source, struct error *err)
{
    if (text.len < TOKEN_MIN || !slice_copy(text, into, TOKEN_MAX + 1) ||
        strspn(into, TOKEN_CHARACTERS) != text.len)
        return error_set(err, EINVAL, "%s must be %d to %d letters, digits or -._~+=/; %s", source,
                         TOKEN_MIN, TOKEN_MAX,
                         into == token ? "remove it, and Berth makes a token"
                                       : "make one with `openssl rand -hex 24`");
    return 0;
}

int access_load_token(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("token");
    AUTO_BUF struct buf stored = BUF_LIMITED(2 * TOKEN_MAX);

    if (settings.metrics_token &&
        adopt(metrics_token, slice_of(settings.metrics_token), "BERTH_METRICS_TOKEN", err) < 0)
        return -EINVAL;
    if (settings.token)
        return adopt(token, slice_of(settings.token), "BERTH_TOKEN", err);
    int r = fs_read(path, &stored, err);
    if (r != -ENOENT)
        return r ?: adopt(token, slice_trim(buf_slice(&stored)), path, err);

    random_hex(token, MADE_TOKEN_DIGITS + 1);
    buf_printf(&stored, "%s\n", token);
    return fs_replace(path, buf_slice(&stored), 0600, err);
}

const char *access_token(void)
{
    return token;
}

static bool bears(struct slice authorization, const char *secret)
{
    struct slice scheme = SLICE_NONE;

    slice_split(&authorization, ' ', &scheme);
    return slice_is_any_case(scheme, "Bearer") &&
           digest_equal_secret(slice_trim(authorization), slice_of(secret));
}

bool access_has_token(struct slice target, struct slice authorization)
{
    struct slice path = SLICE_NONE;

    slice_split(&target, '?', &path);
    if (slice_eat(&path, "/mcp/") && path.len)
        return digest_equal_secret(path, slice_of(token));
    return bears(authorization, token);
}

bool access_opens_metrics(struct slice authorization)
{
    return bears(authorization, token) || (*metrics_token && bears(authorization, metrics_token));
}

bool access_allows_host(struct slice host)
{
    char whole[HOST_MAX], name[HOST_MAX];
    struct slice rest = host, bare = SLICE_NONE;
    int64_t port;

    if (slice_eat(&rest, "[")) {
        slice_split(&rest, ']', &bare);
        slice_eat(&rest, ":");
    } else {
        slice_split(&rest, ':', &bare);
    }
    if ((rest.len && slice_to_int(rest, 0, UINT16_MAX, &port) < 0) ||
        !slice_copy(host, whole, sizeof(whole)) || !slice_copy(bare, name, sizeof(name)))
        return false;
    return settings_list_has("localhost,127.0.0.1,::1", name) || streq(name, settings.host) ||
           streq(name, settings.published_on) || settings_list_has(settings.allowed_hosts, name) ||
           settings_list_has(settings.allowed_hosts, whole);
}

bool access_allows_origin(struct slice origin)
{
    return (slice_eat(&origin, "http://") || slice_eat(&origin, "https://")) &&
           access_allows_host(origin);
}

#include "controller/features/folder/config.h"

#include <fnmatch.h>

static const char *const carried[] = {"user.name",
                                      "user.email",
                                      "core.autocrlf",
                                      "core.eol",
                                      "core.safecrlf",
                                      "core.filemode",
                                      "core.symlinks",
                                      "core.sparsecheckout",
                                      "core.sparsecheckoutcone",
                                      "index.sparse",
                                      "extensions.partialclone",
                                      "remote.*.url",
                                      "remote.*.pushurl",
                                      "remote.*.fetch",
                                      "remote.*.promisor",
                                      "remote.*.partialclonefilter",
                                      "branch.*.remote",
                                      "branch.*.merge",
                                      "submodule.*.url",
                                      "submodule.*.active",
                                      "submodule.active",
                                      NULL};

static const char *const credentials[] = {"http.*extraheader", "*password", "*token", "url.*://*@*",
                                          NULL};

static bool is_among(const char *const *patterns, const char *key)
{
    while (*patterns && fnmatch(*patterns, key, 0) != 0)
        patterns++;
    return *patterns;
}

static void add_quoted(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (strchr("\"\\\n", text.data[i]))
            buf_putc(out, '\\');
        buf_append(out, text.data[i] == '\n' ? slice_of("n") : slice_between(text, i, i + 1));
    }
}

/*
 * Finds the @ that ends the credentials. One after a slash is the path's, unless what comes before
 * that slash is no host and port, and so must be the start of a password.
 */
static const char *end_of_credentials(const char *rest)
{
    size_t len = strcspn(rest, "/");
    const char *at = memrchr(rest, '@', len), *colon = memchr(rest, ':', len);
    bool is_host =
        !colon || *rest == '[' || colon + 1 + strspn(colon + 1, "0123456789") == rest + len;

    return at || is_host ? at : strrchr(rest, '@');
}

/* A token may stand in the place of the user or in the query. Only ssh needs its user. */
static bool add_without_credentials(struct buf *out, const char *value)
{
    const char *slashes = strstr(value, "://"), *rest = slashes ? slashes + strlen("://") : NULL;

    if (!rest) {
        add_quoted(out, slice_of(value));
        return false;
    }
    const char *at = end_of_credentials(rest), *host = at ? at + 1 : rest;
    size_t user_len = at && skip_prefix(value, "ssh:") ? strcspn(rest, ":@") : 0,
           len = strcspn(host, "?#");

    add_quoted(out, SLICE(value, (size_t)(rest - value) + user_len));
    buf_puts(out, user_len ? "@" : "");
    add_quoted(out, SLICE(host, len));
    return host[len] || (at && rest + user_len != at);
}

bool config_carry_over(struct slice listing, struct buf *out)
{
    bool had_credentials = false;
    struct slice entry;

    while (slice_split(&listing, '\0', &entry)) {
        AUTO_FREE char *key = slice_to_string(entry);
        char *value = strchr(key, '\n');

        if (value)
            *value++ = '\0';
        had_credentials |= is_among(credentials, key);
        if (!is_among(carried, key) || strstr(key, "://"))
            continue;

        const char *first = strchr(key, '.'), *last = strrchr(key, '.');
        buf_printf(out, "[%.*s%s", (int)(first - key), key, first == last ? "" : " \"");
        if (first != last)
            add_quoted(out, SLICE(first + 1, (size_t)(last - first - 1)));
        buf_printf(out, "%s]\n\t%s = \"", first == last ? "" : "\"", last + 1);
        had_credentials |= add_without_credentials(out, value ?: "true");
        buf_puts(out, "\"\n");
    }
    return had_credentials;
}

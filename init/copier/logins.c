#include "init/copier/logins.h"

#include "lib/base/secret_file.h"

#include <fnmatch.h>

/* Deeper down are installed packages, which break without the keys of their tests. */
#define LOOKED_AT_DEPTH_MAX 4

#define ADDRESS_CHARACTERS LETTERS_AND_DIGITS "!#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"

/* Where programs keep logins that secret_file_matches cannot tell by name or content. */
static const char *const known[] = {
    ".azure",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".config/chromium",
    ".config/doctl",
    ".config/gcloud",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".fly/config.yml",
    ".gemini/oauth_creds.json",
    ".gnupg/private-keys-v1.d",
    ".gnupg/secring.gpg",
    ".kube/cache",
    ".local/share/keyrings",
    ".mozilla",
    ".password-store",
    ".pki",
};

/* ssh and others take root's home from /etc/passwd, which in most images says /root. */
static const char *path_in_home(const struct file_entry *entry)
{
    if (entry->part == PART_HOME)
        return entry->path;
    return entry->part >= PART_SYSTEM ? skip_prefix(entry->path, "root/") : NULL;
}

static bool holds_secret(const struct file_entry *entry, const char *path)
{
    static char head[SECRET_FILE_READ_MAX];
    int depth = 1;

    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (depth > LOOKED_AT_DEPTH_MAX || !S_ISREG(entry->mode))
        return false;
    ssize_t len = entry->fd < 0 ? 0 : pread(entry->fd, head, sizeof(head), 0);
    return len < 0 || secret_file_matches(path, SLICE(head, (size_t)len));
}

bool logins_match(const struct file_entry *entry)
{
    const char *path = path_in_home(entry);

    for (size_t i = 0; path && i < ARRAY_SIZE(known); i++)
        if (skip_folder(path, known[i]))
            return true;
    return path && holds_secret(entry, path);
}

/* The agent writes the first, and from there Docker gives it to each container. */
bool logins_may_name_proxy(const struct file_entry *entry)
{
    if (entry->part != PART_DOCKER)
        return entry->part == PART_HOME && streq(entry->path, ".docker/config.json");
    return fnmatch("containers/*/config.v2.json", entry->path, FNM_PATHNAME) == 0 ||
           fnmatch("containerd/*/io.containerd.metadata.*/meta.db", entry->path, FNM_PATHNAME) == 0;
}

/* As in "httpProxy":"http://user:password@host" and "HTTP_PROXY=user:password@host". */
void logins_mask_proxies(char *text, size_t len)
{
    const size_t key_len = strlen("proxy");

    for (size_t at = 0; at + key_len <= len; at++) {
        if (strncasecmp(text + at, "proxy", key_len) != 0)
            continue;
        struct slice address = slice_skip(SLICE(text, len), at + key_len);
        size_t gap = slice_span(address, "=\": \t");

        address = slice_head(slice_skip(address, gap), LOGINS_ADDRESS_MAX);
        address.len = gap ? slice_span(address, ADDRESS_CHARACTERS) : 0;
        const char *scheme_end = memmem(address.data, address.len, "://", strlen("://"));
        const char *from = scheme_end ? scheme_end + strlen("://") : address.data;
        const char *to = memrchr(address.data, '@', address.len);
        if (to && to > from)
            memset(text + (from - text), 'x', (size_t)(to - from));
    }
}

#include "init/copier/logins.h"

#include "lib/base/secret_file.h"

#include <fnmatch.h>

/* Deeper down are installed packages, which break without the keys of their tests. */
#define LOOKED_AT_DEPTH_MAX 4

#define ADDRESS_CHARACTERS LETTERS_AND_DIGITS "!#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"

/* Before the @ of an address, a shorter word with no password is a user's name. */
#define TOKEN_MIN 20
#define USER_CHARACTERS LETTERS_AND_DIGITS "!%&()*+,-.:;=_~"

/* Where programs keep logins that secret_file_matches cannot tell by name or content. */
static const char *const stores[] = {
    ".azure",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".claude.json*",
    ".claude/backups",
    ".config/chromium",
    ".config/doctl",
    ".config/gcloud",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".fly/config.yml",
    ".gemini/*oauth*",
    ".gnupg/private-keys-v1.d",
    ".gnupg/secring.gpg",
    ".kube/cache",
    ".local/share/keyrings",
    ".local/share/opencode/*auth.json",
    ".local/share/python_keyring",
    ".local/share/uv/credentials",
    ".m2/settings.xml",
    ".mozilla",
    ".password-store",
    ".pki",
    ".qwen/*oauth*",
    NULL,
};

/* These are logins only if they give a credential its value, or have one in an address. */
static const char *const settings[] = {
    ".claude/settings*.json",
    ".codex/config.toml",
    ".condarc",
    ".config/.wrangler/config",
    ".config/configstore",
    ".config/hcloud",
    ".config/helm",
    ".config/netlify",
    ".config/pip",
    ".config/pypoetry",
    ".config/uv",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".gradle/gradle.properties",
    ".kube",
    ".npmrc",
    ".pip",
    ".wrangler/config",
    NULL,
};

/* Git's helpers, such as `gh auth git-credential`, would pass for a credential's value. */
static const char *const settings_of_git[] = {".config/git", ".gitconfig", NULL};

/* In /workspace, these are large, and what looks like a key there belongs to a package's tests. */
static const char *const not_the_projects[] = {".git/objects", ".venv", "node_modules",
                                               "*/node_modules", NULL};

/* A pattern for a folder takes in all that is in it. */
static bool is_among(const char *const *patterns, const char *path)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* As in https://user:password@host and https://token@host, or in a header. */
static bool sends_login(struct slice text)
{
    struct slice rest = text, scheme;

    while (slice_split(&rest, ':', &scheme)) {
        if (!slice_eat(&rest, "//"))
            continue;
        struct slice user = slice_head(rest, slice_span(rest, USER_CHARACTERS));
        if (slice_starts_with(slice_skip(rest, user.len), "@") &&
            (slice_contains(user, ":") || user.len >= TOKEN_MIN))
            return true;
    }
    return slice_contains(text, "Authorization") || slice_contains(text, "AUTHORIZATION");
}

static bool gives_login(const char *path, struct slice content)
{
    if (is_among(settings, path))
        return secret_file_sets_credential(content) || sends_login(content);
    return is_among(settings_of_git, path) && sends_login(content);
}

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
    struct slice content = SLICE(head, (size_t)MAX(len, 0));
    return len < 0 || secret_file_matches(path, content) || gives_login(path, content);
}

bool logins_match(const struct file_entry *entry)
{
    const char *path = path_in_home(entry);

    return path && (is_among(stores, path) || holds_secret(entry, path));
}

bool logins_is_project_key(const struct file_entry *entry)
{
    return entry->part == PART_WORKSPACE && !entry->is_hard_link &&
           !is_among(not_the_projects, entry->path) && holds_secret(entry, entry->path);
}

/* The agent writes the first, and from there Docker gives it to each container. */
bool logins_may_name_proxy(const struct file_entry *entry)
{
    if (entry->part != PART_DOCKER)
        return entry->part == PART_HOME && streq(entry->path, ".docker/config.json");
    return fnmatch("containers/*/config.v2.json", entry->path, FNM_PATHNAME) == 0 ||
           fnmatch("containerd/*/io.containerd.metadata.*/meta.db", entry->path, FNM_PATHNAME) == 0;
}

/*
 * As in "httpProxy":"http://user:password@host" and "HTTP_PROXY=user:password@host", but not in an
 * image's name such as "haproxy:3@sha256:…".
 */
void logins_mask_proxies(char *text, size_t len)
{
    const size_t key_len = strlen("proxy");

    for (size_t at = 0; at + key_len <= len; at++) {
        if (strncasecmp(text + at, "proxy", key_len) != 0)
            continue;
        struct slice address = slice_skip(SLICE(text, len), at + key_len);
        size_t gap = slice_span(slice_head(address, 1), "=\"") ? slice_span(address, "=\": \t") : 0;

        address = slice_head(slice_skip(address, gap), LOGINS_ADDRESS_MAX);
        address.len = gap ? slice_span(address, ADDRESS_CHARACTERS) : 0;
        const char *scheme_end = memmem(address.data, address.len, "://", strlen("://"));
        const char *from = scheme_end ? scheme_end + strlen("://") : address.data;
        const char *to = memrchr(address.data, '@', address.len);
        if (to && to > from)
            memset(text + (from - text), 'x', (size_t)(to - from));
    }
}

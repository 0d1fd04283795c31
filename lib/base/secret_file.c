#include "lib/base/secret_file.h"

#include "lib/base/fs.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#define BASE64 LETTERS_AND_DIGITS "+/"
#define KEY_TEXT_MIN 20 /* fewer characters after a key's heading are a placeholder */
#define PEM_LABEL_MAX 40

/* Names are patterns for fnmatch, in any case, separated by spaces. */
static const char secret_names[] =
    ".env .env[._-]* *.env *.env.* .dev.vars .git-credentials .pgpass .vault-token "
    "id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.key *[._-]key.pem key.pem priv*.pem "
    "*.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx";

/* These are often shared, so they count only when they give a credential its value. */
static const char settings_names[] =
    ".npmrc .yarnrc .yarnrc.yml [._]netrc .pypirc .envrc .s3cfg .boto .my.cnf .dockercfg "
    "credentials *credentials*.json credentials.toml credentials.y*ml client_secret*.json "
    "secrets.json secrets.toml secrets.y*ml auth.json token.json accessTokens.json rclone.conf "
    "kubeconfig kubeconfig.y*ml *.kubeconfig *.tfvars *.tfstate";
static const char settings_paths[] = "*.docker/config.json *.kube/config *.aws/* *gh/hosts.yml";

/* Templates, public halves, and code or prose about any of those. */
static const char ordinary_names[] =
    "*[._-]example *[._-]example.* example.* *[._-]sample *[._-]sample.* sample.* "
    "*[._-]template *[._-]template.* template.* *.tmpl *.tpl *.j2 *.dist *.defaults *.schema *.pub "
    "*.md *.[jt]s *.[cm][jt]s *.[jt]sx *.py *.go *.rs *.rb *.java *.[ch]";

static const char backup_endings[] = "~ .bak .backup .old .orig .save";

/* How the name of a credential ends. */
static const char credential_names[] =
    "*token *password *passwd *secret auth *_auth *authident *api*key *access*key *secret*key "
    "*key-data";

/* What stands before a key's text. Those that begin with LS0t are PEM's headings in base64. */
static const char *const key_prefixes[] = {
    "AGE-SECRET-KEY-1",
    "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0t",
    "LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBL",
    "LS0tLS1CRUdJTiBFQyBQUklWQVRFIEtF",
    "LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZB",
};

static bool is_among(const char *patterns, struct slice name)
{
    AUTO_FREE char *text = slice_to_string(name);
    struct slice word;

    for (struct slice rest = slice_of(patterns); text && slice_split(&rest, ' ', &word);) {
        char pattern[NAME_MAX];

        if (slice_copy(word, pattern, sizeof(pattern)) && fnmatch(pattern, text, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

/* Moves *text past the next `words`, if there are any. */
static bool skip_past(struct slice *text, const char *words)
{
    const char *found = text->len ? memmem(text->data, text->len, words, strlen(words)) : NULL;

    if (found)
        *text = slice_skip(*text, (size_t)(found - text->data) + strlen(words));
    return found;
}

/* The key may be a string in JSON or in code, with escaped line breaks and quotes between lines. */
static bool starts_with_key_text(struct slice text)
{
    do
        text = slice_skip(text, slice_span(text, " \t\r\n\"'`+,"));
    while (slice_eat(&text, "\\n") || slice_eat(&text, "\\r") || slice_eat(&text, "\\"));
    return slice_span(text, BASE64) >= KEY_TEXT_MIN || slice_starts_with(text, "Proc-Type: 4") ||
           slice_starts_with(text, "Version: ") || slice_starts_with(text, "Comment: ");
}

/* Code and manuals mention the heading too, so it counts only first in a file, or before a key. */
static bool holds_private_pem(struct slice text)
{
    for (bool first = slice_starts_with(slice_trim(text), "-----BEGIN ");
         skip_past(&text, "-----BEGIN "); first = false) {
        size_t len = slice_span(slice_head(text, PEM_LABEL_MAX), LETTERS_AND_DIGITS " ");
        struct slice after = slice_skip(text, len);

        if (slice_contains(slice_head(text, len), "PRIVATE KEY") && slice_eat(&after, "-----") &&
            (first || starts_with_key_text(after)))
            return true;
    }
    return false;
}

/* A long SEQUENCE that opens with version 0 and goes on as PKCS #1 or #8 does. */
static bool is_private_der(struct slice bytes)
{
    return bytes.len > 8 && memcmp(bytes.data, "\x30\x82", 2) == 0 &&
           memcmp(bytes.data + 4, "\x02\x01\x00", 3) == 0 &&
           (bytes.data[7] == 0x02 || bytes.data[7] == 0x30);
}

static bool holds_private_key(struct slice content)
{
    for (size_t i = 0; i < ARRAY_SIZE(key_prefixes); i++)
        for (struct slice rest = content; skip_past(&rest, key_prefixes[i]);)
            if (slice_span(rest, BASE64) >= KEY_TEXT_MIN)
                return true;
    return holds_private_pem(content) || is_private_der(content) ||
           slice_starts_with(content, "PuTTY-User-Key-File-") ||
           slice_starts_with(content, "---- BEGIN SSH2 ENCRYPTED PRIVATE KEY");
}

/* As against nothing, a reference such as ${TOKEN} or <token>, or a switch. */
static bool starts_with_value(struct slice text)
{
    size_t gap = slice_span(text, " \t\"'=:");
    struct slice value = slice_skip(text, gap);

    return gap && value.len && isgraph((unsigned char)*value.data) &&
           !slice_span(value, "$<{[,}") &&
           !is_among("true false null", slice_head(value, slice_span(value, LETTERS_AND_DIGITS)));
}

bool secret_file_sets_credential(struct slice text)
{
    while (text.len) {
        struct slice word = slice_head(text, slice_span(text, LETTERS_AND_DIGITS "_-"));

        text = slice_skip(text, word.len ?: 1);
        if (word.len && starts_with_value(text) && is_among(credential_names, word))
            return true;
    }
    return false;
}

/* Public keys and certificates are kept in files named *.key too, as are Keynote's archives. */
static bool is_public(struct slice name, struct slice content)
{
    static const char *const starts[] = {"-----BEGIN ", "ssh-", "ecdsa-", "PK\3\4"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (slice_starts_with(content, starts[i]))
            return is_among("*.key *.pem id_*", name) && !slice_contains(content, "PRIVATE KEY");
    return false;
}

static struct slice without_backup_ending(struct slice name)
{
    struct slice ending;

    for (struct slice rest = slice_of(backup_endings); slice_split(&rest, ' ', &ending);)
        if (name.len > ending.len && slice_equal(slice_skip(name, name.len - ending.len), ending))
            return slice_head(name, name.len - ending.len);
    return name;
}

bool secret_file_matches(const char *path, struct slice content)
{
    const char *slash = strrchr(path, '/');
    struct slice name = without_backup_ending(slice_of(slash ? slash + 1 : path));

    if (holds_private_key(content))
        return true;
    if (is_among(secret_names, name))
        return !is_among(ordinary_names, name) && !is_public(name, content);
    return (is_among(settings_names, name) || is_among(settings_paths, slice_of(path))) &&
           !is_among(ordinary_names, name) && secret_file_sets_credential(content);
}

int secret_file_check(int folder, const char *path)
{
    AUTO_BUF struct buf content = BUF_LIMITED(SECRET_FILE_READ_MAX);
    struct stat st;

    if (fstatat(folder, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return 0;

    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int r = fd < 0 ? -errno : fd_read_all(fd, &content);
    return r < 0 && r != -ENOBUFS ? r : secret_file_matches(path, buf_slice(&content));
}

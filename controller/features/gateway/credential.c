#include "controller/features/gateway/credential.h"

#include "controller/base/settings.h"

#include <ctype.h>

/* Patterns for one word of a name. */
#define CREDENTIAL_WORDS                                                                           \
    "*token,*secret,*password,*passwd,*passphrase,*apikey,*accesskey,*secretkey,*privatekey,"      \
    "credential,credentials,creds,authorization,auth,authentication,cookie,bearer,jwt,key,pass,"   \
    "dbpass,pgpass,pwd,pw,pat,sig,signature"
#define DESCRIBING_WORDS                                                                           \
    "file,path,dir,mode,type,method,name,limit,url,uri,endpoint,provider,header,user,username,"    \
    "domain,host,port,region,scope,scopes,issuer,audience,flow,strategy,version,prefix,"           \
    "ttl,expiry,timeout,seconds,ms,size,length,count"

#define SWITCHES "true,false,yes,no,on,off,none,0,1"
#define SCHEMES "bearer,basic,token"
#define KEY_PREFIXES "sk-*,sk_*,gh[pousr]_*,github_pat_*,glpat-*,xox[abprs]-*,hf_*,AKIA*,AIza*"
#define UUID "????????[-]????[-]????[-]????[-]????????????"

#define WORD_CHARACTERS LETTERS_AND_DIGITS "_-.+"
#define WORD_END " \t\r\n\"'"
#define ESCAPED_QUOTE "\\\"" /* of JSON within JSON */
#define MATCHED_MAX 256      /* how much of a word is compared with a pattern */
#define PREFIXED_KEY_MIN 16
#define RANDOM_RUN_MIN 16
#define USERINFO_MAX (4 * KIB)

static bool matches(const char *patterns, struct slice word)
{
    char text[MATCHED_MAX + 1];

    return slice_copy(slice_head(word, MATCHED_MAX), text, sizeof(text)) &&
           settings_list_has(patterns, text);
}

/* The start of `text`, up to a NUL or one of those characters. */
static struct slice head_until(struct slice text, const char *characters)
{
    size_t len = 0;

    while (len < text.len && !strchr(characters, text.data[len]))
        len++;
    return slice_head(text, len);
}

/* Takes a word from the end of a name such as DB_PASS2, x-api-key or accessKey. */
static struct slice take_last_word(struct slice *name)
{
    const unsigned char *c = (const unsigned char *)name->data;

    while (name->len && !isalpha(c[name->len - 1]))
        name->len--;
    struct slice whole = *name;
    while (name->len && isalpha(c[name->len - 1]))
        if (--name->len && isupper(c[name->len]) && islower(c[name->len - 1]))
            break;
    return slice_skip(whole, name->len);
}

static bool is_path(struct slice text)
{
    return slice_starts_with(text, "/") || slice_starts_with(text, "./") ||
           slice_starts_with(text, "~/");
}

/* A key in base64 may begin with a slash too, so a path must exist. */
static bool is_harmless(struct slice value)
{
    AUTO_FREE char *path = is_path(value) ? slice_to_string(value) : NULL;

    return !value.len || matches(SWITCHES, value) || (path && access(path, F_OK) == 0);
}

/* Names and versions change from letters to digits once, or have dashes and dots between. */
static bool looks_random(struct slice word)
{
    const unsigned char *c = (const unsigned char *)word.data;
    size_t run = 0, changes = 0;

    for (size_t i = 0; i < word.len; i++) {
        run = isalnum(c[i]) ? run + 1 : 0;
        changes = run > 1 ? changes + (!isdigit(c[i]) != !isdigit(c[i - 1])) : 0;
        if (run >= RANDOM_RUN_MIN && changes > 1)
            return true;
    }
    return word.len >= PREFIXED_KEY_MIN && matches(KEY_PREFIXES "," UUID, word);
}

bool credential_is_named(struct slice name, struct slice value)
{
    return !slice_starts_with(name, "--no-") && matches(CREDENTIAL_WORDS, take_last_word(&name)) &&
           !is_harmless(value);
}

bool credential_is_likely(struct slice name, struct slice value)
{
    struct slice last = take_last_word(&name);
    bool hinted = matches(CREDENTIAL_WORDS, last);
    struct credential found = {0};

    while (name.len && !hinted && !matches(DESCRIBING_WORDS, last))
        hinted = matches(CREDENTIAL_WORDS, take_last_word(&name));
    if (hinted)
        return !is_harmless(value);
    if (!credential_next(value, &found))
        return false;
    /* An id is random too, and an assistant needs to see it. */
    return !slice_is_any_case(last, "id") || found.value.len < value.len;
}

struct slice credential_skip_scheme(struct slice value)
{
    struct slice scheme = head_until(value, " ");

    return scheme.len < value.len && matches(SCHEMES, scheme) ? slice_skip(value, scheme.len + 1)
                                                              : value;
}

/* `rest` follows "://". People paste passwords with a slash in them, which is not a port's end. */
static struct slice find_password(struct slice rest)
{
    struct slice url = head_until(slice_head(rest, USERINFO_MAX), WORD_END);
    struct slice user = head_until(url, ":/?#["), after = slice_skip(url, user.len);

    if (!slice_eat(&after, ":"))
        return SLICE_NONE;
    struct slice authority = head_until(after, "/?#");
    const char *at = memrchr(authority.data, '@', authority.len);
    if (!at && slice_span(authority, "0123456789") < authority.len)
        at = memrchr(after.data, '@', after.len);
    return slice_head(after, at ? (size_t)(at - after.data) : 0);
}

/* `rest` follows the colon in Go's user:password@tcp(host), or in Oracle's thin:user/password@. */
static struct slice find_driver_password(struct slice before, struct slice rest)
{
    struct slice dsn = head_until(slice_head(rest, USERINFO_MAX), WORD_END);
    const char *at = memrchr(dsn.data, '@', dsn.len);

    if (!at)
        return SLICE_NONE;
    struct slice login = slice_head(dsn, (size_t)(at - dsn.data));
    if (slice_ends_with(before, "jdbc:oracle:thin"))
        return slice_skip(login, MIN(head_until(login, "/").len + 1, login.len));
    return matches("@tcp(*,@unix(*", slice_skip(dsn, login.len)) ? login : SLICE_NONE;
}

/* In Server=h;Password=a b&c;Port=1 only a semicolon ends the value. */
static bool is_in_connection_string(struct slice before, struct slice name, struct slice rest)
{
    return (slice_ends_with(before, ";") || slice_ends_with(before, "; ")) &&
           matches("password,pwd", name) && slice_starts_with(rest, "=");
}

/* `rest` follows `name`. If that begins the text, the value may be all that is left. */
static struct slice find_assigned(struct slice before, struct slice name, struct slice rest)
{
    const char *ends = matches("cookie", name) && slice_starts_with(rest, ":") ? "\r\n\"'"
                       : is_in_connection_string(before, name, rest)           ? ";"
                                                                               : WORD_END "&;,";
    bool is_first = !before.len, is_option = slice_starts_with(name, "-");
    bool is_json = slice_eat(&rest, "\"") || slice_eat(&rest, ESCAPED_QUOTE);

    if (!slice_eat(&rest, "=") && !slice_eat(&rest, ": ") &&
        !((is_first || is_json) && !slice_starts_with(rest, "://") && slice_eat(&rest, ":")) &&
        !(is_option && !slice_starts_with(rest, " -") && slice_eat(&rest, " ")))
        return SLICE_NONE;
    rest = slice_skip(rest, slice_span(rest, " "));

    const char *quote = slice_eat(&rest, "\"") ? "\"" : slice_eat(&rest, "'") ? "'" : NULL;
    if (!quote && slice_eat(&rest, ESCAPED_QUOTE))
        quote = ESCAPED_QUOTE;
    rest = credential_skip_scheme(rest);
    if (!quote && is_first && (is_option || !memchr(rest.data, ' ', rest.len)))
        return rest;
    return head_until(rest, quote ?: ends);
}

static bool find_at_word(struct slice text, size_t at, struct slice word, struct credential *found)
{
    struct slice before = slice_head(text, at), name = word;

    if (matches(CREDENTIAL_WORDS, take_last_word(&name))) {
        *found =
            (struct credential){word, find_assigned(before, word, slice_skip(text, at + word.len))};
        if (credential_is_named(word, found->value))
            return true;
    }
    /* A digest or a commit says what will run, which the owner must see. */
    *found = (struct credential){slice_of("key"), word};
    return looks_random(word) && !is_path(text) && !slice_ends_with(before, "@") &&
           !slice_ends_with(before, "sha256:");
}

bool credential_next(struct slice text, struct credential *found)
{
    size_t from =
        found->value.data ? (size_t)(found->value.data - text.data) + found->value.len : 0;

    for (size_t at = from; at < text.len;) {
        struct slice rest = slice_skip(text, at),
                     word = slice_head(rest, slice_span(rest, WORD_CHARACTERS));

        if (slice_eat(&rest, "${")) {
            at += strlen("${") + slice_span(rest, WORD_CHARACTERS);
            continue;
        }
        if (slice_eat(&rest, ":")) {
            found->name = slice_of("password");
            found->value = slice_eat(&rest, "//")
                               ? find_password(rest)
                               : find_driver_password(slice_head(text, at), rest);
            if (found->value.len)
                return true;
        } else if (word.len && find_at_word(text, at, word, found)) {
            return true;
        }
        at += MAX(word.len, 1);
    }
    return false;
}

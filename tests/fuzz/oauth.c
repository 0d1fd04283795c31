/* What strangers send to sign in, and the name of an attached file. */
#include "controller/base/url.h"
#include "controller/features/oauth/client.h"
#include "controller/features/oauth/document.h"
#include "controller/features/oauth/page.h"
#include "controller/features/oauth/sign_in.h"
#include "controller/features/transfer/attachment.h"
#include "tests/fuzz/support/fuzz.h"

#include <limits.h>

/* The consent page shows the host that url_parse finds, so a browser must find the same. */
static void check_redirect(const char *uri)
{
    AUTO_URL struct url url = {0};

    ensure(url_parse(uri, &url, IGNORE_ERROR) == 0 && !url.in_the_clear);
    ensure(skip_prefix(uri, url.origin) && strchr("/?", uri[strlen(url.origin)]));
    ensure(!strpbrk(uri, "#\\ \t\r\n\"<>") && !strpbrk(url.origin, "@%"));
}

static void check_client(const cJSON *client, const char *wanted)
{
    AUTO_JSON cJSON *again = NULL;
    AUTO_FREE char *id = NULL;
    const cJSON *uri;

    ensure(!fuzz_has_any(slice_of(json_get_string(client, "client_name")), "\n\r\033"));
    cJSON_ArrayForEach(uri, json_get(client, "redirect_uris")) {
        check_redirect(json_as_string(uri));
        ensure(oauth_client_redirect(client, json_as_string(uri)));
    }
    if (oauth_client_redirect(client, wanted)) {
        check_redirect(wanted);
        ensure(json_array_has(json_get(client, "redirect_uris"), wanted) ||
               skip_prefix(wanted, "http://"));
    }
    if (oauth_client_make_id(client, &id, IGNORE_ERROR) == 0) {
        ensure(!oauth_is_document_url(id) && !id[strspn(id, LETTERS_AND_DIGITS "-_.")]);
        ensure(oauth_client_from_id(id, &again, IGNORE_ERROR) == 0 &&
               fuzz_same_tree(client, again));
    }
}

static void check_text(const char *text)
{
    AUTO_FREE char *name = attachment_name(text);
    AUTO_BUF struct buf html = {0};
    char digits[SIGN_IN_DIGITS + 1];

    ensure(*name && strlen(name) <= NAME_MAX && !strpbrk(name, "/\n") && !streq(name, ".") &&
           !streq(name, ".."));
    page_fill(&html, "@", &text);
    ensure(!fuzz_has_any(buf_slice(&html), "<>\"'"));
    if (sign_in_read_code(text, digits))
        ensure(strspn(digits, "0123456789abcdef") == SIGN_IN_DIGITS);
    if (oauth_redirect_is_safe(text))
        check_redirect(text);

    int64_t lifetime_ms = oauth_document_lifetime_ms(slice_of(text));
    ensure(lifetime_ms >= 0 && lifetime_ms <= (int64_t)3600 * 1000);
}

void fuzz(struct slice input)
{
    const char *text = fuzz_string(fuzz_take_field(&input));
    AUTO_JSON cJSON *read = NULL, *decoded = NULL;

    check_text(text);
    if (oauth_client_read(input, oauth_is_document_url(text) && strstr(text, ".json") ? text : NULL,
                          &read, IGNORE_ERROR) == 0)
        check_client(read, text);
    if (oauth_client_from_id(text, &decoded, IGNORE_ERROR) == 0)
        check_client(decoded, text);
}

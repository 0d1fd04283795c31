#include "controller/features/oauth/sign_in.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/client/client.h"
#include "controller/features/oauth/oauth.h"
#include "lib/base/digest.h"

#include <ctype.h>
#include <stdio.h>

#define LIFETIME_MINUTES 10
#define SELECTOR_DIGITS 4
#define GUESSES_PER_MINUTE 300 /* so a code is guessed once in 10^11 lifetimes */

static struct {
    char digits[SIGN_IN_DIGITS + 1];
    int64_t expires_at; /* by the wall clock, which also runs while the machine sleeps */
    struct oauth_rate guesses;
} code;

bool sign_in_read_code(const char *typed, char digits[SIGN_IN_DIGITS + 1])
{
    size_t count = 0;

    for (; *typed; typed++) {
        char c = (char)tolower((unsigned char)*typed);

        c = (char)(c == 'o' ? '0' : c == 'l' || c == 'i' ? '1' : c);
        if (c == '-' || isspace((unsigned char)c))
            continue;
        if (!isxdigit((unsigned char)c) || count == SIGN_IN_DIGITS)
            return false;
        digits[count++] = c;
    }
    digits[count] = '\0';
    return count == SIGN_IN_DIGITS;
}

bool sign_in_spend(const char *typed)
{
    char digits[SIGN_IN_DIGITS + 1] = "";
    bool is_whole = sign_in_read_code(typed, digits);
    bool is_meant =
        digest_equal_secret(SLICE(digits, SELECTOR_DIGITS), SLICE(code.digits, SELECTOR_DIGITS));
    bool is_equal = digest_equal_secret(slice_of(digits), slice_of(code.digits));
    bool right = is_whole && is_meant && oauth_rate_allows(&code.guesses, GUESSES_PER_MINUTE) &&
                 is_equal && wall_ms() < code.expires_at;

    if (right)
        code.expires_at = 0;
    else
        audit_record_stranger("a wrong sign-in code was typed on the consent page");
    return right;
}

static int run_tool(struct call *call, struct error *err)
{
    if (!access_public_origin())
        return error_set(err, EINVAL,
                         "no client can sign in until BERTH_PUBLIC_URL in berth.env has the "
                         "address of your tunnel or proxy");
    random_hex(code.digits, sizeof(code.digits));
    code.expires_at = wall_ms() + (int64_t)LIFETIME_MINUTES * 60 * 1000;
    code.guesses = (struct oauth_rate){0};
    JSON_SET(call->result,
             {"code", json_format("%.4s-%.4s-%.4s-%.4s", code.digits, code.digits + 4,
                                  code.digits + 8, code.digits + 12)},
             {"url", json_format("%s/mcp", access_public_origin())});
    return 0;
}

const struct tool admin_sign_in_tool = {
    .name = "admin_sign_in",
    .access = TOOL_FOR_OWNER,
    .run = run_tool,
};

static int run_verb(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *result = NULL;

    int r = client_call_tool(cli, admin_sign_in_tool.name, NULL, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    fprintf(stderr,
            "Add %s to the client, and type this code on the page that it opens.\n"
            "It works once, for %d minutes. Never type it on a page that somebody sent you.\n\n",
            json_get_string(result, "url"), LIFETIME_MINUTES);
    return cli_printf(err, "%s\n", json_get_string(result, "code"));
}

const struct cli_verb sign_in_verb = {
    .name = "sign-in",
    .summary = "Print the code that lets a client such as ChatGPT or claude.ai sign in.",
    .example = "berth sign-in",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .run = run_verb,
};

#include "controller/features/dashboard/verbs.h"

#include "controller/client/browser.h"
#include "controller/client/client.h"
#include "controller/features/dashboard/login.h"

#include <stdio.h>

static int run_open(const struct cli *cli, struct error *err)
{
    bool is_public = cli_option(cli, "public"), signs_out = cli_option(cli, "sign-out");
    AUTO_JSON cJSON *params = JSON_OF({"public", json_bool(is_public)}), *result = NULL;
    AUTO_STREAM struct stream *daemon = NULL;

    int r = client_connect(cli, &(struct client_session){0}, &daemon, err)
                ?: rpc_call(daemon, signs_out ? DASHBOARD_SIGN_OUT_METHOD : DASHBOARD_LINK_METHOD,
                            params, &result, err);
    if (r < 0 || signs_out)
        return r ?: cli_printf(err, "Every browser is signed out.\n");

    const char *url = json_get_string(result, "url");
    if (!is_public && !cli_option(cli, "print") && browser_open(url))
        fputs("Opening the dashboard. If no browser appears, use this link.\n", stderr);
    fprintf(stderr, "The link signs one browser in, within %d minutes:\n", LOGIN_CODE_MINUTES);
    return cli_printf(err, "%s\n", url);
}

const struct cli_verb open_verb = {
    .name = "open",
    .summary = "Open the dashboard in a browser, signed in.",
    .example = "berth open",
    .options = CLI_OPTIONS(
        {"print", NULL, "only print the link", 0},
        {"public", NULL, "print a link at BERTH_PUBLIC_URL; needs BERTH_DASHBOARD_PUBLIC", 0},
        {"sign-out", NULL, "sign every browser out, and end their terminals", 0}),
    .run = run_open,
};

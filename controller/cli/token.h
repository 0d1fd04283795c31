/* For the verbs that make a client's token: `berth token create` and `berth connect`. */
#pragma once

#include "lib/cli/cli.h"

#define TOKEN_OPTION_READ_ONLY                                                                     \
    {                                                                                              \
        "read-only", NULL, "give it only the tools that change nothing", 0                         \
    }

enum token_use {
    TOKEN_AS_NAMED, /* a name that is taken is an error, and not numbered */
    TOKEN_FOR_HTTP,
    TOKEN_FOR_STDIO, /* a grant alone: *made has `client`, for `berth stdio`, and no token */
};

/* Follows --workspace and --read-only. *made has name, token and endpoint; advice goes in `notes`.
 */
int token_create(const struct cli *cli, const char *name, enum token_use use, cJSON **made,
                 struct buf *notes, struct error *err);

/* For the verbs that make a client's token: `berth token create` and `berth connect`. */
#pragma once

#include "lib/cli/cli.h"

#define TOKEN_OPTION_READ_ONLY                                                                     \
    {                                                                                              \
        "read-only", NULL, "give it only the tools that change nothing", 0                         \
    }

/* Follows --workspace and --read-only. *made has name, token and endpoint; advice goes in `notes`.
 */
int token_create(const struct cli *cli, const char *name, bool numbered, cJSON **made,
                 struct buf *notes, struct error *err);

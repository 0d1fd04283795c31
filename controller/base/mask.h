/* Makes values fit to be recorded: bounded in size, and with secrets masked. */
#pragma once

#include "lib/json/json.h"

/* The form of a client's token, which is masked wherever it appears. */
#define CLIENT_TOKEN_PREFIX "berth_"
#define CLIENT_TOKEN_DIGITS 64

/* A string of about `max` bytes at most, with each known secret and any password in a URL replaced.
 * One that is cut keeps both ends. */
cJSON *mask_text(struct slice text, size_t max);

/* A masked copy of checked JSON text. Members with names like TOKEN or PASSWORD lose their value.
 */
cJSON *mask_json(struct slice value);

/* Stars out one secret, which may be NULL, where it stands: for what a server has repeated. */
void mask_overwrite(struct buf *text, const char *secret);

/* From now on, `secret` is masked wherever it would be recorded. Very short ones are ignored. */
void mask_add_secret(const char *secret);

/*
 * Links to what file_export has copied, for a user who is at another machine. A link is a secret,
 * stored as its hash. It opens only the files of one export, while they are as they were copied,
 * and ends with its client's grant. A browser never shows what it serves, since an assistant wrote
 * that.
 */
#pragma once

#include "controller/auth/principal.h"
#include "controller/serve/route.h"

#define DOWNLOAD_PATH "/download/"
#define DOWNLOAD_PATHS_MAX (2 * MIB) /* the names of one link's files */

extern int64_t download_lifetime_ms;

/* Adds link and linkExpires to `result`, or else noLink. Each of `paths` ends with a NUL. */
void download_offer(const struct principal *principal, struct buf *paths, cJSON *result);

void download_serve(struct http_incoming *request);

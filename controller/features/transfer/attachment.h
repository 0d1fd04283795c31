/*
 * A file that the user attached in ChatGPT, which arrives as {download_url, file_name}. The model
 * can write any address there, and a request can carry data out. So the controller fetches only
 * from a public address, and for a workspace whose network is restricted only from
 * `attachment_hosts`.
 */
#pragma once

#include "controller/copy/handover.h"

extern char *attachment_hosts;

/* Fetches it into a file with no name, and returns its descriptor. *input lasts while that is open.
 */
int attachment_fetch(const cJSON *file, const struct workspace *workspace, struct input *input,
                     struct error *err);

/* One safe name for whatever the client calls it, which may be NULL. For the caller to free. */
char *attachment_name(const char *given);

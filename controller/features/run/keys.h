/*
 * An assistant's API key. One from the owner's environment becomes a secret of the workspace, so
 * that only its placeholder is inside. If that cannot be done, no key goes in.
 */
#pragma once

#include "controller/client/folders.h"

/* Fails if a key of the owner's environment could not be kept outside. It changes nothing. */
int keys_check(const cJSON *assistant, struct error *err);

/* Sets *key to the first of the assistant's variables that has a placeholder, or to NULL. */
int keys_provide(const struct cli *cli, const cJSON *assistant,
                 const struct folder_workspace *workspace, const char **key, struct error *err);

/* The host of the assistant's API as NAME:PORT, for the caller to free; NULL unless it has HTTPS.
 */
char *keys_host(const cJSON *assistant);

/* Deletes what is remembered of a workspace's keys. */
void keys_forget(const char *id);

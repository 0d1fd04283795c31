/* Puts secrets and config values in a server's templates, for the gateway's process to use. */
#pragma once

#include "controller/features/gateway/registry.h"

/*
 * Sets {url, headers, anyAddress, token} for a remote server, whose token is not the one
 * `rejected`; {args, env, dir} for a program, whose first argument is itself; and {args, env} for
 * an image. `hidden` lists what the server must not get into a workstation by repeating it.
 */
int fill_spec(struct registration *registration, const cJSON *config, const char *rejected,
              cJSON *filled, struct error *err);

/* Whether a secret is distinct enough to be starred out wherever it stands. */
bool fill_can_hide(const char *value);

/* Puts secrets and config values in a server's templates, for the gateway's process to use. */
#pragma once

#include "controller/features/gateway/registry.h"

/*
 * The spec, filled in. A remote server also gets a `token`, which is not the one `rejected`. For
 * the others, `args` and `env` are lists, as for exec. `hidden` lists what the server must not get
 * into a workstation by repeating it.
 */
int fill_spec(struct registration *registration, const cJSON *config, const char *rejected,
              cJSON **filled, struct error *err);

/* Fills a copy of a remote server's URL, in place. */
int fill_url(const struct registration *registration, cJSON *url, struct error *err);

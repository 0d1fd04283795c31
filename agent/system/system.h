/* The agent's part in bringing a workstation up. */
#pragma once

#include "lib/cli/cli.h"

/* Connects to init, if it is there, and starts the stored services in the background. */
void system_start(void);

/*
 * Makes the workstation trust the owner's certificate authorities, such as a company proxy's. `pem`
 * may be NULL. A failure is logged: all but HTTPS through that proxy still works.
 */
void authorities_trust(const char *pem);

/* Keeps ~/.docker/config.json in step with the workstation's proxies. The user's own stay. */
void docker_proxy_share(void);

extern const struct cli_verb keeper_verb;

/* The agent's part in bringing a workstation up. */
#pragma once

#include "lib/cli/cli.h"

/* Connects to init, if it is there, and starts the stored services in the background. */
void system_start(void);

/* Keeps ~/.docker/config.json in step with the workstation's proxies. The user's own stay. */
void docker_proxy_share(void);

extern const struct cli_verb keeper_verb;

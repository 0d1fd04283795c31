/*
 * `berth-agent keep-docker FACT=VALUE...`, which only init runs: dockerd's parent, for as long as
 * there is a dockerd. It writes the configuration, keeps the log, relays DNS and brings containers
 * back. Being a process of its own, it does all that whether or not the agent is up.
 */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb keeper_verb;

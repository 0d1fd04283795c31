/*
 * What the controller and its programs need of the owner's session: the keyring's bus, proxies, the
 * SSH agent, and where Docker and kubectl look. An MCP client may start the controller with none of
 * it, so it is remembered in <data>/environment.json, and later clients fill in what is missing.
 */
#pragma once

#include "lib/json/json.h"

/* This process's own, for environment_offer. It may hold a proxy's password. */
cJSON *environment_describe(void);

/* For a controller that the owner starts. Passwords are left out, and a failure is only logged. */
void environment_remember(const cJSON *described);

/* For one that something else starts: takes what it lacks from the owner's last start. */
void environment_recall(void);

/* Takes the proxy from an env file's `values`, unless the environment names one. */
void environment_take_proxy(const cJSON *values);

/* Takes what the controller lacks from a client's, and says so in `notices`. */
void environment_offer(const cJSON *described, bool is_owner, cJSON *notices);

extern const char *const proxy_variables[]; /* ends with NULL */
bool environment_same_proxy(const cJSON *values, const cJSON *others);

/* A proxy variable that holds a password, in `values` or with none, in this process; or NULL. */
const char *environment_secret(const cJSON *values);

/*
 * Keys that work in a workstation and are never there. A variable holds a placeholder, connections
 * to the key's hosts are carried out to an injector, and that puts the value in. This is what the
 * parts give to the feature's descriptor.
 */
#pragma once

#include "controller/base/feature.h"

#define INJECTOR_VERB "inject-secrets"
#define SECRETS_SET_METHOD "berth/secrets/set"

extern const struct feature secrets_feature;
extern const struct cli_verb secret_verb, injector_verb;

/* owner.c. Setting is a method and not a tool, whose arguments would be recorded. */
int owner_set_secret(struct mcp_request *request, struct error *err);
extern const struct tool admin_secrets_tool, admin_secret_remove_tool;

/* carried.c: serves CARRY_METHOD. */
int carried_handle(struct mcp_request *request, struct error *err);

/* After a change: returns once each open connection has today's values, or has been cut. */
void carried_renew(void);

/* placeholders.c: what an agent is told, as it connects and after a change. */
int placeholders_add_to_hello(struct workspace *workspace, const struct record *record,
                              cJSON *hello, struct error *err);
void placeholders_catch_up(void *workspace);
int placeholders_send(struct workspace *workspace, struct error *err);

struct secrets_part {
    struct fiber_lock sending; /* so that the latest are the last to arrive */
    bool missed_change;        /* one came while it was being connected to */
    bool has_placeholders;
};

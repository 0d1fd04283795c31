/*
 * The controller's hold on the gateway's process, which does all the talking to servers and OAuth
 * providers. It is this program run afresh, with no settings, no engine and nearly no environment.
 * It keeps nothing that must last. It starts with the first lease, and ends with the last.
 *
 * It is trusted with a server's credentials only while it has a lease for that server.
 */
#pragma once

#include "controller/features/gateway/registry.h"
#include "controller/features/gateway/wire.h"

#define LEASE_ID_SIZE 17

/* The caller fills in the first part, and frees it. */
struct lease {
    struct registration *registration; /* NULL if the process is to get no credentials */
    cJSON *config;
    bool lost; /* a stream has broken, so later leases get another process */

    char id[LEASE_ID_SIZE];
    struct child *child;
    int socket;
    unsigned containers;
    struct fiber_group requests; /* of the process's */
    LIST_ENTRY(lease) entry;
};

int lease_open(struct lease *lease, struct error *err);

/* Returns once its containers are gone; and the process too, if this was the last. */
void lease_close(struct lease *lease);

/* For a process that does not answer. */
void lease_kill(struct lease *lease);

/* One request that needs no lease of its own: see process/serve.c for the kinds. */
int child_ask(const char *kind, cJSON *request, cJSON **result, struct error *err);

/*
 * Which ports are exposed, and where. Each is recorded before it is served, so that a controller
 * that restarts puts it in the same place. A workspace's port has one place at most.
 */
#pragma once

#include "controller/workspace/workspace.h"

int exposed_load(struct error *err);
void exposed_unload(void);

struct exposure {
    uint16_t port;
    const char *host;   /* NULL: where it is now, or else the default */
    uint16_t host_port; /* 0: where it is now, or else the same number, or else any */
};

/* Exposes the port or moves it, and adds {port, host, hostPort, url} to `result`. */
int exposed_open(struct workspace *workspace, const struct exposure *wanted, cJSON *result,
                 struct error *err);

/* Returns whether it was exposed. */
int exposed_close(struct workspace *workspace, uint16_t port, struct error *err);

/* For a workspace that has been destroyed. */
int exposed_close_all(struct workspace *workspace, struct error *err);

/* An array of a workspace's ports, or with NULL, of everyone's with their workspace's name. */
cJSON *exposed_list(const struct workspace *workspace);

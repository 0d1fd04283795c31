/*
 * The workstation's users and groups. Id N inside is IDS_FIRST + N to the host, which gives those
 * ids to nobody. With fewer of them, archives whose files have large owners would not unpack.
 */
#pragma once

#include "lib/base/error.h"

#define IDS_FIRST 1000000000U
#define IDS_COUNT 1000000000U

/* Fails if the engine lacks them. Other steps would too, but without saying why. */
int ids_check(struct error *err);

/*
 * Forks into new namespaces. The kernel counts their inotify instances and watches against their
 * owner, who is therefore not the host's root, nor another workstation's, but a user of their own.
 */
pid_t ids_fork(int namespaces, struct error *err);

/* Gives the ids to the new user namespace of `pid`. Returns a descriptor of that namespace. */
int ids_map(pid_t pid, struct error *err);

/* In that namespace: gives up the host's root for its own. */
int ids_become_root(struct error *err);

/*
 * The keys of `berth ssh`, in the data folder: the user's, a host key for each workspace, and a
 * list of known hosts that pins those. OpenSSH's ssh-keygen makes them. Under Compose they
 * must be where the owner's ssh is, so ./berth keeps them, and passes in what is needed of them.
 */
#pragma once

#include "lib/json/json.h"

#define SSH_HOST_SUFFIX ".berth"
#define SSH_IDENTITY "ssh/identity"
#define SSH_KNOWN_HOSTS "ssh/known_hosts"

/* What those two paths start from, as ssh sees it. NULL only if the next one fails. */
const char *ssh_keys_parent(void);

/* Makes the user's key, unless there is one. */
int ssh_keys_prepare(struct error *err);

/*
 * Appends what sshd.sh reads first, for the workspace `id`, and pins its host key. `workspaces` is
 * the list of all, so that the keys of those that are gone can be deleted.
 */
int ssh_keys_for_server(const cJSON *workspaces, const char *id, struct buf *keys,
                        struct error *err);

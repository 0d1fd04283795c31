/*
 * All that a workspace's servers offer, under one set of names. A name stays as it is, unless two
 * servers share it or the owner has asked for prefixes; SERVER__NAME always works in a call.
 */
#pragma once

#include "controller/features/gateway/attachment.h"

/* How long a list waits for a slow server before it goes without, and how long a call does. */
#define CATALOG_LIST_TIMEOUT_MS (10 * 1000)
#define CATALOG_CALL_TIMEOUT_MS (40 * 1000)

/* Brings the lists up to date, all at once: of every server, or of the one named. */
void catalog_refresh(const char *workspace_id, const char *server, enum listing_kind kind,
                     int64_t timeout_ms);

/* What an entry is listed as. Like every entry, it lasts until the next wait. */
const char *catalog_name(const struct listing_entry *entry);

/* Finds a tool or a prompt. -ENOENT if there is none. */
int catalog_resolve(const char *workspace_id, enum listing_kind kind, const char *name,
                    const struct listing_entry **entry, struct error *err);

/* As attachment_call, for a tool or a prompt, whose name is changed to the server's own. */
int catalog_call_named(const char *workspace_id, enum listing_kind kind, const char *name,
                       struct slice params, struct mcp_request *request, struct error *err);

/* Asks each server that may have the resource, until one succeeds. -ENXIO if none may. */
int catalog_call_by_uri(const char *workspace_id, struct slice quoted_uri,
                        const struct session_call *call, struct error *err);

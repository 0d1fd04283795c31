/*
 * A workspace's permission to use a server, and the session that serves it and no other workspace.
 * The session starts on first use, and again on the use after it has died.
 */
#pragma once

#include "controller/base/record.h"
#include "controller/features/gateway/listing.h"
#include "controller/features/gateway/session.h"

/* Like a registration, it stays in the list until the controller stops, so a loop may wait. */
struct attachment {
    char *workspace_id;
    struct registration *registration;
    bool loaded;   /* if not, it only keeps `config` until it is; or it has been detached */
    bool by_owner; /* if not, it serves only while consent_needed lets an assistant attach the
                      server */
    cJSON *tools;  /* patterns for the only tools allowed, or NULL */
    cJSON *config;

    struct session session; /* at first, as one that was ended on purpose */
    unsigned starts;        /* since a call last had a reply */
    struct listing lists[LISTING_KINDS];
    TAILQ_ENTRY(attachment) entry;
};

TAILQ_HEAD(attachment_queue, attachment);
extern struct attachment_queue attachments; /* of all workspaces */

#define ATTACHMENTS_OF(attachment, id)                                                             \
    TAILQ_FOREACH(attachment, &attachments, entry)                                                 \
        if ((attachment)->loaded && streq((attachment)->workspace_id, id))

int attachments_load(struct error *err);
void attachments_unload(void);

/* Loaded or not. */
struct attachment *attachment_find(const char *workspace_id, const char *server);

/* What is NULL or false here stays as it was. A JSON null for `tools` lifts the limit. */
struct attachment_change {
    bool load, by_owner;
    const cJSON *tools;
    const cJSON *config; /* merged into what is there */
};

int attachment_change(const char *workspace_id, const char *server,
                      const struct attachment_change *change, struct error *err);

/* Both return once calls in flight have failed and no process is left. */
int attachment_detach(const char *workspace_id, const char *server, struct error *err);
int attachments_revoke(const char *server, struct registration **revoked, struct error *err);

/* Stops a workspace's sessions, along with the workspace. */
void attachments_stop(const char *workspace_id);

/* A server's consent, or its credentials, have changed. What lacks consent stops at once. */
void attachments_review(const struct registration *registration, bool new_credentials);
bool attachment_lacks_consent(const struct attachment *attachment);

/* As session_call, on a session that is started if need be. A client is told the server's name. */
int attachment_call(struct attachment *attachment, const struct session_call *call,
                    struct error *err);

/* For a workstation's subscriptions/listen, or a legacy client's GET: returns when it hangs up. */
int notices_listen(struct mcp_request *request, struct error *err);

/* Anything but a notice of a change is dropped. */
void notices_send(const char *workspace_id, const char *method, struct slice params);
void notices_send_all_lists(const char *workspace_id);

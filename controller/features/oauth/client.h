/*
 * What a client says of itself, as {client_name, redirect_uris}. All of it comes from strangers.
 *
 * A registration is stored nowhere: its client_id spells it out. Anyone may register anything, so a
 * forged id gains nothing, and a flood of registrations can neither fill the disk nor push one out.
 */
#pragma once

#include "lib/json/json.h"

#define OAUTH_CLIENT_ID_MAX 2048

/*
 * Reads a registration, or the metadata document that was found at `url`. It keeps the redirects
 * that are safe, and fails with -EDESTADDRREQ if none is.
 */
int oauth_client_read(struct slice text, const char *url, cJSON **client, struct error *err);

int oauth_client_make_id(const cJSON *client, char **id, struct error *err);
int oauth_client_from_id(const char *id, cJSON **client, struct error *err);

/* Whether it is HTTPS or on loopback, and written so plainly that browsers read it as Berth does.
 */
bool oauth_redirect_is_safe(const char *uri);

/* `wanted` if the client has it, on any port if that is loopback; with NULL, its only one. */
const char *oauth_client_redirect(const cJSON *client, const char *wanted);

/* Whether a client_id is the address of a metadata document. */
bool oauth_is_document_url(const char *id);

/*
 * What the owner says about a server, as the JSON object that is stored. It holds no secret:
 *
 *   url, headers{}                       a Streamable HTTP server
 *   command, args[], dir, path, env{}    a program on the host; `path` is its PATH
 *   image, args[], env{}                 a container on the host's engine
 *   config{}                             values that an assistant may set, each null or a default
 *   dynamic                              an assistant may attach it: see consent_needed
 *   includeTools[], excludeTools[]       patterns for the tools that any workspace gets
 *   description, skipSsrfCheck, and for OAuth: clientId, clientMetadataUrl, authorizationServer,
 *   scope, callbackPort
 *
 * Headers, variables, arguments and a URL's path and query are templates. ${name} is the config
 * value of that name if one is declared, and otherwise the secret mcp:SERVER:name.
 */
#pragma once

#include "controller/features/gateway/template.h"
#include "lib/json/json.h"

#define SPEC_CLIENT_SECRET "client_secret" /* the key of an OAuth client's secret */

/* All that can be checked without looking at this machine or the network. */
int spec_check(const char *name, const cJSON *spec, struct error *err);

/* "http", "stdio" or "container". */
const char *spec_transport(const cJSON *spec);

/* What secrets are bound to: the URL, or the image or command with its arguments. To be freed. */
char *spec_endpoint(const cJSON *spec);

/* An object with a member for each secret that the templates use: all, or those under `key`. */
cJSON *spec_secrets(const cJSON *spec);
cJSON *spec_secrets_in(const cJSON *spec, const char *key);

/*
 * The values that belong in a spec's placeholders, apart from it, so that the spec can be stored,
 * recorded and shown. They are an object of {value, plain} by placeholder. Each is kept like a
 * secret, but one that is `plain` is not a credential, and so is not masked.
 */

void values_set(cJSON *values, const char *key, struct slice value, bool plain);

/* Moves every variable's and header's text to `values`, and credentials in arguments or the URL. */
void values_extract(cJSON *spec, cJSON *values);

/* A copy of `spec` for a person to read: plain values are in place, and credentials are not. */
cJSON *values_show(const cJSON *spec, const cJSON *values);

/*
 * Refuses a command, working folder, PATH entry or file among the arguments that lies where a
 * workstation can write. A folder among the arguments is allowed: that is data to be served.
 */
int program_check(const cJSON *spec, struct error *err);

/*
 * HTTP requests to addresses that strangers choose, through the owner's proxy. The address is
 * checked as the socket is made, after the name has been resolved, so a name that changes its
 * answer gains nothing.
 *
 * Headers and a body follow a redirect only within one origin: they may hold credentials.
 */
#pragma once

#include "controller/base/http_client.h"
#include "lib/json/json.h"

#define FETCH_SENDS_JSON "Content-Type: application/json\n"

struct fetch {
    const char *method, *url;
    const char *headers; /* a line for each; may be NULL */
    struct slice body;
    bool any_address; /* the owner has waived the check */
    bool https_only;  /* except on loopback */
    bool unfollowed;  /* a redirect is an answer like any other */

    void (*configure)(CURL *curl, void *context); /* optional, for further options */
    void *context;
};

/* Fails if the value holds a control character. */
int fetch_add_header(struct buf *headers, const char *name, struct slice value, struct error *err);
bool fetch_is_header_name(const char *name);

/* As http_open. A forbidden address gives -EPERM. */
int fetch_open(const struct fetch *fetch, struct http_response *response, struct error *err);

/* Returns the status. *reply is NULL unless the body is a JSON object. */
int fetch_json(const struct fetch *fetch, cJSON **reply, struct error *err);

/* The proxy and the certificate authorities: from the controller's environment, to the process's.
 */
cJSON *fetch_variables(void);
void fetch_take_variables(const cJSON *variables);

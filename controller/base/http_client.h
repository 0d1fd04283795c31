/* HTTP requests for fibers, on libcurl. Redirects are not followed. Connections are reused. */
#pragma once

#include "lib/io/stream.h"

#include <curl/curl.h>

struct http_request {
    const char *method;
    const char *url;
    const char *const *headers; /* "Name: value", ending with NULL; may be NULL */
    struct slice body;
    void (*configure)(CURL *curl, void *context); /* optional, for further options */
    void *context;
};

struct http_response {
    long status;
    struct buf headers;
    struct stream *body; /* read-only; the transfer goes no faster than it is read */
};

/* Returns once the headers have come. Fails with -ECONNREFUSED if nothing was sent. */
int http_open(const struct http_request *request, struct http_response *response,
              struct error *err);

/* Appends the rest of the body to `out`. */
int http_read_body(struct http_response *response, struct buf *out, struct error *err);

/* The value of the first header of that name, or SLICE_NONE. */
struct slice http_header(const struct http_response *response, const char *name);

void http_response_close(struct http_response *response);
#define AUTO_RESPONSE CLEANUP(http_response_close)

/* `text` percent-encoded, for the caller to free. */
char *http_escape(const char *text);

/* Closes idle connections. Call it before the event loop ends, with no request open. */
void http_client_close(void);

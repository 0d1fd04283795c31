/* Client ID metadata documents. Strangers choose the address, so every part of a fetch is limited.
 */
#pragma once

#include "lib/json/json.h"

/* *client is as in client.h. The error is fit to show to a stranger. */
int oauth_document_get(const char *url, cJSON **client, struct error *err);

/* How long the value of a Cache-Control header lets a document be kept, within our own limit. */
int64_t oauth_document_lifetime_ms(struct slice cache_control);

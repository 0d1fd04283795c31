/*
 * Berth's certificate authority, by which a workstation's programs accept the injector in place of
 * a secret's host. It is made with the first secret. Its key stays in the data folder, and only the
 * controller reads it.
 */
#pragma once

#include "lib/base/error.h"

/* Its certificate, in PEM. That lasts until authority_unload. */
int authority_certificate(const char **pem, struct error *err);

/* A certificate for `host` and its key, in PEM. That lasts until the next call. */
int authority_issue(const char *host, const char **identity, struct error *err);

void authority_unload(void);

/* The certificate authorities in BERTH_CA_FILE, which each workstation is told to trust. */
#pragma once

#include "lib/base/buf.h"

/* Appends the file's certificates and nothing else, since a PEM file may also hold a private key.
 */
int authorities_read(struct buf *pem, struct error *err);

/* The same for any file. */
int authorities_read_file(const char *path, struct buf *pem, struct error *err);

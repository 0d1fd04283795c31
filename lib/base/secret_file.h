/*
 * Whether a file holds a private key or credentials, and so must not be handed on unless someone
 * names it. This catches accidents. It is no defence against one who hides a secret on purpose.
 */
#pragma once

#include "lib/base/slice.h"

/* How much of a file's start is looked at. */
#define SECRET_FILE_READ_MAX MIB

/* Only the last components of `path` matter. */
bool secret_file_matches(const char *path, struct slice content);

/* Whether a tool's settings give a token, password or key its value. */
bool secret_file_sets_credential(struct slice text);

/*
 * As secret_file_matches, for a file below the open `folder`, or AT_FDCWD: 1, 0, or a negative
 * errno if it cannot be read. A link is not followed, and only a regular file holds anything. This
 * blocks.
 */
int secret_file_check(int folder, const char *path);

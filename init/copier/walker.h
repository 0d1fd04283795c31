/*
 * The entries of a workspace's storage. This runs with privilege: it opens only folders and regular
 * files, follows no link, and looks at no file's content. Sockets are passed over.
 */
#pragma once

#include "init/copier/entry.h"

/* `system` may be NULL. A part that is not there has no entries. */
int walker_run(const char *storage, const char *system, struct sink *sink, struct error *err);

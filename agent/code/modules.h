/* Code that was saved for later code to import. Each interpreter is told of each such file once. */
#pragma once

#include "agent/code/language.h"
#include "agent/files/path.h"

/* Where `filename` is saved: from the workspace, and with the language's extension. */
int modules_path(const struct language *language, const char *filename, struct path *path,
                 struct error *err);

int modules_save(const struct language *language, const struct path *path, const struct buf *code,
                 struct error *err);

/* The next file that was saved after *known, for the caller to free; or NULL. Moves *known on. */
char *modules_next(const struct language *language, uint64_t *known);

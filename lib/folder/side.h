/*
 * One side of a folder that is kept in two places: the owner's, or its copy in a workspace. The
 * same code reads and changes both, so both get the same care. Files are taken as the bytes that
 * they hold, through submodules and nested repositories; git is asked only which ones count.
 *
 * No link is ever followed below the root. Each of these serves one request on `stream`, and
 * reports a failure there.
 */
#pragma once

#include "lib/folder/item.h"
#include "lib/json/json.h"

#include <sys/stat.h>

/* Berth's own, in a workspace that has no .git to keep it in. A scan passes over it. */
#define SIDE_BASE_FILE ".berth-base"

/* Words in the names of git's filters that encrypt. The owner's files under those are keys. */
#define SIDE_ENCRYPTING_FILTERS "crypt|sops|strongbox"

struct side {
    const char *root;
    const cJSON *includes; /* paths that count although they are ignored, as by filename_json */
    bool in_repository;
    bool is_owners;     /* keys stay in it, and what is written to it is hostile */
    bool is_first_copy; /* a scan names what is ignored, and nobody is reading what is written */

    /* Runs git in a folder and appends its output. `arguments` ends with NULL. */
    int (*git)(const char *folder, const char *const *arguments, struct slice input,
               struct buf *out, struct error *err);
};

/* Reads what is known, and answers with an item for each file. */
void side_serve_scan(const struct side *side, struct stream *stream);

/*
 * Reads changes, and then answers each in turn. A file is replaced whole or not at all, and only
 * while it is the version `old`. Otherwise it stays, and the newcomer gets a name beside it.
 */
void side_serve_write(const struct side *side, struct stream *stream);

/* For the two of them. */
enum file_type side_type_of(const struct stat *st);
uint64_t side_stamp_of(const struct stat *st);

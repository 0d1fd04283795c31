/*
 * Writes files into the store as one of git's packs (gitformat-pack(5)), with no compression. It is
 * for the first copy, which would otherwise wait for `git fast-import` to compress every file, and
 * to hash again what Berth has the ids of.
 */
#pragma once

#include "controller/features/folder/folder.h"

/* Give it its folder, and zero the rest. */
struct pack {
    const struct folder *folder;
    char *path;
    int fd;
    uint32_t written;
    struct buf unwritten, entries;
};

void pack_free(struct pack *pack);

/* There is a limit to each file and to all of them, which bounds what is left uncompressed. */
bool pack_has_room(const struct pack *pack, uint64_t size);

/* The same content may be added twice, which git allows. */
int pack_add(struct pack *pack, const struct version *version, struct slice content,
             struct error *err);

/* Nothing that was added lasts before this. */
int pack_finish(struct pack *pack, struct error *err);

/*
 * Owners and extended attributes, between the disk and an entry. In a system and its image, the
 * disk has the host's ids (init/outer/ids.h); elsewhere, those that the workstation sees.
 *
 * Only what root in a workstation could have set is let through: user attributes, ACLs, file
 * capabilities, and in a system the three marks of overlayfs that name nothing outside its layers.
 */
#pragma once

#include "init/copier/entry.h"

#define ID_NOBODY 65534

enum direction {
    FROM_DISK,
    TO_DISK,
};

/* An id that the workstation does not have becomes its ID_NOBODY. */
uint32_t attributes_convert_id(enum part part, enum direction direction, uint32_t id);

/* In a list, each is its name, a NUL, its value's length and its value. */
void attributes_append(struct buf *list, const char *name, struct slice value);
bool attributes_next(struct slice *list, const char **name, struct slice *value);

/* Appends one as the other side has it; or returns false, for one that is not let through. */
bool attributes_convert(struct buf *list, enum part part, enum direction direction,
                        const char *name, struct slice value);

/*
 * The first member of an archive, manifest.json: what a workspace is, besides its files. It is all
 * of an archive that the controller reads. docs/reference/archive.md describes the format.
 */
#pragma once

#include "controller/base/record.h"
#include "lib/io/stream.h"

#define MANIFEST_VERSION 1
#define MANIFEST_IDS_MAX 4

struct manifest {
    cJSON *json; /* of one that was read: it holds all that the others point to */

    const char *name, *architecture, *storage_driver;
    enum profile profile; /* never privileged, once read */
    enum network network;
    int64_t memory, millicpus;

    const char *image;
    bool image_is_default;  /* it was BERTH_IMAGE, whatever that is called here */
    const cJSON *image_ids; /* of the image that the system fits */
    bool has_system;
    bool has_image; /* the files that the system lies on are in the archive */

    const cJSON *traits; /* see describe_for_copy in struct feature */
};

void manifest_free(struct manifest *manifest);
#define AUTO_MANIFEST CLEANUP(manifest_free)

/* Appends it as a member of a tar. */
int manifest_write(const struct manifest *manifest, struct buf *out, struct error *err);

/* Reads that member, and no further. Each string then has only letters, digits and "._-/:@". */
int manifest_read(struct stream *archive, struct manifest *manifest, struct error *err);

/*
 * Entries as a pax archive, in the data frames of frames.h. This is all that reads the content of a
 * workspace or an archive, and it runs with no privilege (confine.h).
 *
 * The last member, TAR_SUMMARY, shows that nothing is missing. It has the CRC-32 of all the
 * entries' paths, links and data, and names what was left out.
 */
#pragma once

#include "init/copier/entry.h"

#define TAR_SUMMARY "summary.json"

struct packer;

/* Call before confine_self, since it loads a locale. It lasts as long as the process. */
struct packer *packer_new(bool keeps_logins);
struct sink *packer_sink(struct packer *packer);

/* Ends the archive, and sends the result. */
int packer_finish(struct packer *packer, struct error *err);

/* Gives `sink` the entries of such an archive; or of a tar of a root folder, as PART_IMAGE. */
int unpacker_read_archive(struct sink *sink, struct error *err);
int unpacker_read_image(struct sink *sink, struct error *err);

/* These go on with a checksum. */
uint32_t tar_sum_bytes(uint32_t sum, struct slice bytes);
uint32_t tar_sum_entry(uint32_t sum, const struct file_entry *entry);

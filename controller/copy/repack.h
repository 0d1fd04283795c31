/*
 * Reads a zip, 7z or tar archive, compressed or not, as the source of a transfer. Nothing is
 * written on the host: entries pass with the names that they have, and the receiver confines them.
 */
#pragma once

#include "lib/archive/packer.h"

int repack_archive(struct packer *packer, const char *path, struct error *err);

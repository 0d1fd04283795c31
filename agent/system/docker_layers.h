/*
 * Readies Docker's stored layers for the side of the boundary that this workstation is on: see
 * lib/linux/overlay_marks.h. On the way in, berth-outer has renamed their marks, and what a user
 * namespace cannot follow is made whole here. On the way out, the marks get their old names.
 */
#pragma once

#include "lib/base/error.h"

/* It blocks, can be repeated after a kill, and fails rather than let Docker show wrong files. */
int docker_layers_prepare(const char *data_root, bool is_inside, struct error *err);

/* A container in which berth-outer builds the boundary: see lib/protocol/outer.h. */
#pragma once

#include "controller/backend/docker/docker_image.h"

/* Turns the configuration of a privileged workstation into that of one. */
void docker_outer_wrap(cJSON *config, const struct docker_image *image);

/* Appends the words, if any, that make an exec in the record's runtime run inside. */
int docker_outer_begin_command(const struct record *record, cJSON *command, struct error *err);

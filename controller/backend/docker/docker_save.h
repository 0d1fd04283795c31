/* Keeping what a container has changed in its own layer, as an image that this controller pins. */
#pragma once

#include "controller/backend/backend.h"

/* As in struct backend. */
int docker_save_check(const struct record *next, struct error *err);
int docker_save_system(const struct record *record, struct record *next, struct buf *notice,
                       struct error *err);

/*
 * Some kernels let an overlay's layer refer to those below: a renamed folder to its old name
 * (redirect), and a file with a new owner or mode to its data (metacopy). In a user namespace the
 * kernel follows neither, so what they refer to is copied into the layer.
 */
#pragma once

#include "lib/json/json.h"

/*
 * `lowers` lists the folders of the layers below, the nearest first, and those must be whole.
 * `scratch` is a folder to make on the same file system, and to keep until this has succeeded.
 * After a kill at any point, a second call finishes the work.
 */
int whole_layer_make(const char *layer, const cJSON *lowers, const char *scratch,
                     struct error *err);

/* Fails if the layer is not whole. */
int whole_layer_check(const char *layer, struct error *err);

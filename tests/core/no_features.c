/* In place of controller/features.c, for `make test-core`. */
#include "controller/base/feature.h"

const struct feature *const features[] = {NULL};

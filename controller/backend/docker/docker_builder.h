/* The script that builds Berth's own image: tools/setup-image. */
#pragma once

#include "lib/base/error.h"

#define BUILDER_WORDS_MAX 8

struct docker_builder {
    char *
        argv[BUILDER_WORDS_MAX]; /* which gives it the engine and the authorities of the settings */
};

/* `option` may be NULL. Fails with -ENOENT unless this program is installed or in a checkout. */
int docker_builder_find(const char *image, const char *option, struct docker_builder *builder,
                        struct error *err);

void docker_builder_free(struct docker_builder *builder);
#define AUTO_BUILDER CLEANUP(docker_builder_free)

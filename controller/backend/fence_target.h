/* What the owner can open in the fence, in the forms that people type. */
#pragma once

#include "lib/base/error.h"
#include "lib/dns/name.h"
#include "lib/linux/ip_range.h"

/* By this name a fenced workstation finds the engine's host. */
#define FENCE_HOST_NAME "host.docker.internal"

#define FENCE_PACKAGES "packages"

#define FENCE_TARGET_TEXT_SIZE (DNS_NAME_SIZE + sizeof("[]:65535-65535"))

struct fence_target {
    enum {
        TARGET_RANGE,
        TARGET_HOST,
        TARGET_ALL,
        TARGET_NAME,
        TARGET_PACKAGES, /* a feature replaces it with the names that it has learnt */
    } kind;
    struct ip_range range;
    char name[DNS_NAME_SIZE];       /* a pattern */
    uint16_t first_port, last_port; /* 0 for every port and protocol */
};

int fence_target_parse(struct slice text, struct fence_target *target, struct error *err);

/* The one spelling by which it is stored and shown. Returns `text`. */
const char *fence_target_format(const struct fence_target *target,
                                char text[FENCE_TARGET_TEXT_SIZE]);

/* Takes the next entry of a list with commas or spaces. False at its end. */
bool fence_target_next(struct slice *list, struct slice *entry);

/* Whether all that `inner` opens is opened by `outer`. */
bool fence_target_covers(const struct fence_target *outer, const struct fence_target *inner);

/* What a tool's arguments may ask for: less than the owner's settings allow, never more. */
#pragma once

#include "controller/base/record.h"

int limits_check_image(const char *image, struct error *err);

/* Either may be NULL. */
int limits_check_choices(const char *profile, const char *network, struct error *err);

/* Whichever reaches less: `network`, or the one that `limit` names. */
enum network limits_narrower_network(enum network network, const char *limit);

/* Sets those of image, profile, network, memory and cpus that `args` holds. */
int limits_apply(struct record *record, const cJSON *args, struct error *err);

/* For a runtime that is about to be made: the settings may have changed since the last one was. */
void limits_renew(struct record *record);

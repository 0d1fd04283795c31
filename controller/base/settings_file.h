/* The settings in an env file, which may also hold another program's variables. */
#pragma once

#include "controller/base/settings.h"

/*
 * Adds to `values` each setting of settings.env_file's `text`, by its own name and in normal form,
 * and any proxy variables. It fails with the first mistake, but still adds all that is right. A bad
 * value is no mistake for a setting that `overridden` has.
 */
int settings_file_parse(struct slice text, const cJSON *overridden, cJSON *values,
                        struct error *err);

/* Fails if `name` is none of the settings, but is one of them with a slip or in another case. */
int settings_check_spelling(const char *name, struct error *err);

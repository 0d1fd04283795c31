/*
 * One setting's value. Its normal form is text that is the same for equal values, holds in any
 * working folder, and parses again.
 */
#pragma once

#include "controller/base/settings.h"

/* A relative path starts at `folder`, or if that is NULL, at the working folder. */
int setting_normalize(const struct setting *setting, const char *text, const char *folder,
                      char **normal, struct error *err);

/* The same for a path that is no setting. */
int setting_normalize_path(const char *path, const char *folder, char **normal, struct error *err);

/* Sets its field of `settings`, which may keep `normal` itself. NULL unsets it. */
void setting_store(const struct setting *setting, char *normal);

/* A path less its leading ~, $HOME or $PWD, which are all that is expanded. */
const char *setting_skip_base(const char *path);

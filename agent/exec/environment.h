/*
 * What jobs, services and code sessions start with: the variables of profile.h, a folder and a
 * shell.
 */
#pragma once

#include "lib/json/json.h"

#include <limits.h>

enum environment_mode {
    ENVIRONMENT_UNATTENDED, /* nothing may open a pager or an editor, or ask a question */
    ENVIRONMENT_TERMINAL,
};

/*
 * `overlay` is an object of strings, or NULL. The list ends with NULL and is one allocation, for
 * the caller to free. Waits if the profile has to be read.
 */
int environment_build(enum environment_mode mode, const cJSON *overlay, char ***envp,
                      struct error *err);

/* A variable that later environments have unless the profile or the caller sets it. NULL
 * takes it away. */
void environment_set_default(const char *name, const char *value);

/* Replaces the variables that only the caller outranks: an object of strings, or NULL. */
void environment_set_overrides(const cJSON *variables);

/* Whether the name in NAME=value was given to either of those. */
bool environment_is_berths(const char *entry);

/* Where to start, given a `cwd` that is NULL, absolute, from "~" or from the workspace. */
int environment_folder(const char *cwd, const char *home, char path[PATH_MAX], struct error *err);

/* Finds a program as a shell with that environment would. */
bool environment_which(char *const *envp, const char *program, char path[PATH_MAX]);

/* The path of bash, or /bin/sh where there is none. */
const char *environment_shell(void);
bool environment_shell_is_bash(void);

/*
 * The owner's settings, as far as the agent needs them. They start from the environment, which is
 * all that an agent on its own has, and a controller sends its own each time that it connects.
 */
#pragma once

#include "lib/json/json.h"

#define SETTING_TEXT_MAX 256
#define SETTING_OUTPUT_BYTES_DEFAULT (24 * 1024)

struct agent_settings {
    /* Job ids begin with it and a dash, so that the controller can route them. May be empty. */
    char job_prefix[SETTING_TEXT_MAX];
    char workspace_name[SETTING_TEXT_MAX]; /* empty in a sandbox */
    char workspace_dir[SETTING_TEXT_MAX];  /* where relative paths start */
    char git_author_name[SETTING_TEXT_MAX];
    char git_author_email[SETTING_TEXT_MAX];
    int64_t max_output_bytes;
    int64_t max_file_bytes;
    int64_t command_timeout_ms;     /* 0 for none */
    int64_t command_max_timeout_ms; /* 0 for none */
    int64_t execution_timeout_ms;
    int64_t session_idle_ms;
    int64_t code_wait_ms;
};

extern struct agent_settings settings;

int settings_from_environment(struct error *err);

/* `values` maps settings' names to their text. Names that this agent does not know are ignored. */
int settings_from_controller(const cJSON *values, struct error *err);

/* The limit for a command that asked for `wanted_ms` (0: nothing). */
int64_t settings_command_timeout(int64_t wanted_ms);

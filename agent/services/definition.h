/*
 * A service's definition, and its text: lines of `key = value`, which people edit too. A value is
 * taken as it stands, unless the whole of it is a JSON string. docs/guides/services.md lists the
 * keys.
 */
#pragma once

#include "lib/json/json.h"
#include "lib/protocol/control.h"

#define DEFINITION_TEXT_MAX (96 * KIB)

struct definition {
    char *command;
    char *cwd;    /* as it was given; NULL for the workspace */
    cJSON *env;   /* an object of strings */
    cJSON *after; /* an array of names */
    enum control_restart restart;
    uint16_t ready_port; /* 0 for none */
};

struct definition *definition_new(void);
void definition_free(struct definition *definition);
DEFINE_AUTO(struct definition *, definition_free)
#define AUTO_DEFINITION AUTO(definition_free)

/* An error names the line. */
int definition_parse(struct slice text, struct definition **definition, struct error *err);

/* Appends text that definition_parse reads as the same definition. */
void definition_print(struct buf *out, const struct definition *definition);

bool definition_equal(const struct definition *a, const struct definition *b);

int definition_check_name(const char *name, struct error *err);
int definition_set_restart(struct definition *definition, struct slice policy, struct error *err);
int definition_add_env(struct definition *definition, const char *name, const char *value,
                       struct error *err);
int definition_add_after(struct definition *definition, const char *name, struct error *err);

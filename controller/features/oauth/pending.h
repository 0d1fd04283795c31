/*
 * Sign-ins that are under way, each kept in memory for some minutes under a secret. Only the
 * owner's code begins one, so strangers cannot push one out.
 */
#pragma once

#include "lib/json/json.h"

#define PENDING_SECRET_SIZE 65

enum pending_stage {
    PENDING_CHOICE,   /* the consent page has its secret */
    PENDING_EXCHANGE, /* its secret is the authorization code */
};

/* Takes `sign_in`. */
void pending_add(enum pending_stage stage, cJSON *sign_in, char secret[PENDING_SECRET_SIZE]);

/* NULL if there is none, or `secret` is NULL. The first is valid until the next wait. */
cJSON *pending_find(enum pending_stage stage, const char *secret);
cJSON *pending_take(enum pending_stage stage, const char *secret);

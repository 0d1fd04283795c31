/* Which servers an assistant, or a program in a workstation, may attach without the owner. */
#pragma once

#include "controller/features/gateway/registry.h"

/* What the server has that needs the owner's consent, as in "it %s"; or NULL. */
const char *consent_needed(const struct registration *registration);

/* -EPERM, with the owner's commands, if consent is needed. `workspace_id` may be NULL. */
int consent_check(const struct registration *registration, const char *workspace_id,
                  struct error *err);

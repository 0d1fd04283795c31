/*
 * The checks of `berth doctor` that run in the daemon, since its settings and its engine are the
 * ones in force. Each appends to an array of findings.
 */
#pragma once

#include "controller/base/feature.h"
#include "controller/base/findings.h"

extern const struct cli_verb doctor_verb;

/* What the Docker engine says of itself. Returns what a workstation would lack, or NULL. */
const char *doctor_check_engine(cJSON *findings);

/* Makes a workspace as an assistant would get one, tries it, and deletes it. */
void doctor_check_trial(cJSON *findings, struct mcp_request *request);

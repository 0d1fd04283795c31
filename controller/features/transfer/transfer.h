/* Copies to and from the host: file_export and file_import, and `berth cp` for the owner. */
#pragma once

#include "controller/base/feature.h"

extern const struct cli_verb cp_verb;

/*
 * What dpkg and apt have on record, read from their files. A set of packages is a JSON object whose
 * keys are names, as apt-get takes them: "jq", or "libc6:i386" for a foreign architecture.
 */
#pragma once

#include "lib/json/json.h"

#define DPKG_FOLDER "/var/lib/dpkg"
#define DPKG_APT_FOLDER "/var/lib/apt"

/*
 * The packages that are present because someone asked for them, and not as dependencies. Each
 * value says whether it is fully set up. Empty on a system without dpkg.
 */
int dpkg_read_manual(cJSON **packages, struct error *err);

/* The same from the text of dpkg's status and apt's extended_states. */
cJSON *dpkg_parse_manual(struct slice status, struct slice extended_states);

/* Whether apt or dpkg is at work, so that their files may disagree. */
bool dpkg_is_busy(void);

/* Whether apt-get can only take it for the name of a package to install. */
bool dpkg_is_name(struct slice text);

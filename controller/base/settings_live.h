/* How a running controller follows edits to its env file, and meets a client's own settings. */
#pragma once

#include "lib/json/json.h"

/*
 * Call before acting on a request. If the file has changed, this waits for it to hold still and
 * applies what can change at once. A file with a mistake changes nothing.
 */
void settings_refresh(void);

/*
 * Takes a client's session. Fails, naming the setting, if the client asks for
 * something that is not in force. Else adds to `notices` what its user should be told.
 */
int settings_admit(const cJSON *session, cJSON *notices, struct error *err);

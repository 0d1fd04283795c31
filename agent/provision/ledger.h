/*
 * Keeps ~/.config/berth/packages in step with what is installed and removed here.
 *
 * The root file system holds the set of packages as it was last seen, and only differences from
 * that reach the list. So the image's own packages never enter it, and an entry that was never
 * installed on this system never leaves it.
 */
#pragma once

#include "lib/json/json.h"

/* What is stored in here is part of the system, and lasts as long. */
#define LEDGER_STATE_FOLDER "/var/lib/berth"

/* `name` in the folder of the list, for the caller to free. */
char *ledger_config_path(const char *name);

/* Notes what a fresh system holds before it returns, and follows changes from a fiber. */
void ledger_start(void);

/* The list, as package_list_parse gives it. It is empty if there is none. */
int ledger_read(cJSON **packages, cJSON *odd, struct error *err);

/* While it is held, nothing leaves the list. */
void ledger_hold(bool held);

/* Why the list is not up to date, or NULL. */
const char *ledger_problem(void);

/* Showing the owner a page. */
#pragma once

#include <stdbool.h>

/* Starts $BROWSER, or the desktop's own. False if there is neither. */
bool browser_open(const char *url);

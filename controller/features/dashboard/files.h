/* The page's files, which the build puts in the program. They hold nothing secret. */
#pragma once

#include "controller/serve/http.h"

/* `name` is what follows the dashboard's path. */
void files_serve(struct http_incoming *request, const char *name);

/* A build that could not get xterm.js has blank files in its place. */
bool files_have_terminal(void);

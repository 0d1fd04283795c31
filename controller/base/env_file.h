/*
 * NAME=VALUE files, as editors save them and as Docker Compose and dotenv read them: comments,
 * `export`, quotes, CRLF, a byte order mark, UTF-16. Nothing is expanded, so `$` is only a dollar.
 */
#pragma once

#include "lib/json/json.h"

#define ENV_FILE_MAX (1 * MIB)
#define NO_BREAK_SPACE "\xc2\xa0" /* as in text copied from a web page */

/* Gives an object of strings, in which a later line wins. An error names the line. */
int env_file_parse(struct slice text, cJSON **values, struct error *err);

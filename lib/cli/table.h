/* Results as tables, for people. */
#pragma once

#include "lib/cli/cli.h"

struct table_column {
    const char *heading;
    const char *key;
};
#define TABLE_COLUMNS(...) ((const struct table_column[]){__VA_ARGS__, {0}})

/* A line for each object in `rows`. Control codes are masked, wherever the output goes. */
int table_print(const cJSON *rows, const struct table_column *columns, struct error *err);

/* The same, or JSON if --json was given. */
int table_print_or_json(const struct cli *cli, const cJSON *rows,
                        const struct table_column *columns, struct error *err);

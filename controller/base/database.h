/* The controller's records, in <data>/berth.db, and their schema. */
#pragma once

#include "controller/base/store.h"

int database_open(struct error *err);
void database_close(void);

/* As store_query. A DELETE works on a full disk too, since it is how room is made. */
int database_query(const char *sql, const cJSON *params, cJSON **rows, struct error *err);

/* For a statement whose one parameter is :id, and which gives no rows. */
int database_query_by_id(const char *sql, const char *id, struct error *err);

/* Tells this data folder's containers from those of any other controller on the same engine. */
const char *database_instance(void);

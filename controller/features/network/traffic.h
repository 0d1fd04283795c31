/* The hosts that a workspace with an allow-list has tried, as its name filter counts them. */
#pragma once

#include "controller/base/record.h"

/* The sound lines of a filter's report, as [{outcome, host, port, count, lastMs}]. */
cJSON *traffic_parse(struct slice report);

/* Takes those counts from the record's running filter. */
int traffic_take(const struct record *record, cJSON **counts, struct error *err);

/* Adds them to those that are stored. */
int traffic_collect(const struct record *record, struct error *err);

/* What is stored, the latest first: [{host, port, outcome, count, last}]. A query has no port. */
int traffic_list(const struct record *record, cJSON **hosts, struct error *err);

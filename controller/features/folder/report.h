/*
 * What a command has to say about a folder. It is gathered as JSON, and printed as that or in
 * words. Much of it comes from a workspace, so nothing in it can act on a terminal or hide from a
 * reader.
 */
#pragma once

#include "lib/folder/item.h"
#include "lib/json/json.h"

/* Adds {path, why} to one of the report's lists. */
void report_add(cJSON *report, const char *list, const char *path, const char *why);
void report_note(cJSON *report, const char *format, ...) PRINTF(2);

/* To "changes", as "added", "deleted" or "changed". */
void report_change(cJSON *report, const struct item *change);

/* To "leftOut": those of a snapshot's, but for any that `files` has something of after all. */
void report_left_out(cJSON *report, const struct items *left_out, const struct items *files);

/* Keeps the first few of each list, and counts them all in LISTCount. */
void report_shorten(cJSON *report, int most);

/* To standard output, or with `aside` to standard error. */
int report_print(const cJSON *report, bool aside, struct error *err);

/* Appends text with control codes and marks of direction spelled out. `lines` keeps their ends. */
void report_make_visible(struct buf *out, struct slice text, bool lines);

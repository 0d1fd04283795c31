/* Host names, and the patterns by which the owner lists them. */
#pragma once

#include "lib/base/slice.h"

#define DNS_NAME_SIZE 256
#define DNS_ANY_NAME "*.*"

/*
 * Stores a name in lower case, with no dot at its end. It must have two labels or more, so that
 * none can be taken for one of Berth's own words, an option or an address.
 */
bool dns_name_parse(struct slice text, char name[DNS_NAME_SIZE]);

/* The same, or *.NAME for every name below NAME, or DNS_ANY_NAME. */
bool dns_pattern_parse(struct slice text, char pattern[DNS_NAME_SIZE]);

/* `name` may be a pattern too: then, whether it matches no more than the first does. */
bool dns_name_matches(struct slice pattern, const char *name);

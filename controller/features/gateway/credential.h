/*
 * Telling credentials from ordinary settings, by their names and their shapes. This is a guess. It
 * decides what is masked, and which parts of a command line or a URL are kept as secrets.
 */
#pragma once

#include "lib/base/slice.h"

/* Within a longer text. */
struct credential {
    struct slice name, value;
};

/* Whether a variable, header or option of that name says that `value` is a credential. */
bool credential_is_named(struct slice name, struct slice value);

/* The same, but a hint in the name will do, and so will a value that is or holds a credential. */
bool credential_is_likely(struct slice name, struct slice value);

/*
 * Finds the next after `found`, which is zeroed at first: the password of a URL, the value in
 * NAME=VALUE, "NAME: VALUE" or "--NAME VALUE", or a word that looks random. It never cuts a
 * ${placeholder}.
 */
bool credential_next(struct slice text, struct credential *found);

/* `value` without a leading "Bearer " or the like. */
struct slice credential_skip_scheme(struct slice value);

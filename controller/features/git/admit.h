/* What a workstation may ask of the broker, and how often. The address that it names is hostile. */
#pragma once

#include "controller/features/git/git.h"

enum admission {
    ADMIT_NOT,       /* the broker has nothing to do with it */
    ADMIT_SUBMODULE, /* it may be read: see submodules.h */
    ADMIT_LISTED,    /* see rules_list_repository */
    ADMIT_RECORDED,
};

/* Returns one of those, with the address to use. */
int admit_repository(const struct workspace *workspace, const char *asked, struct git_url *url,
                     struct error *err);

/* Fails, saying what the owner can do, unless it may be read; or unless it may be written to. */
int admit_check_reading(enum admission admission, struct error *err);
int admit_check_writing(enum admission admission, const struct git_url *url, struct error *err);

/* A workstation in a loop must neither hammer the remote nor flood the audit trail. */
int admit_count_request(const struct workspace *workspace, struct error *err);
void admit_count_refs(const struct workspace *workspace, size_t count);

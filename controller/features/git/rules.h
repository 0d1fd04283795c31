/* The owner's settings as rules: which hosts, repositories, refs and push options are allowed. */
#pragma once

#include "controller/features/git/url.h"

#define HEADS "refs/heads/"
#define TAGS "refs/tags/"

/* By a list of patterns for hosts, such as ALLOWED_GIT_HOSTS. */
bool rules_host_is_in(const char *list, const struct git_url *url);

/* Whether ALLOWED_GIT_HOSTS spells the host out. A wildcard may cover any machine. */
bool rules_name_host(const struct git_url *url);

/* Whether BERTH_GIT_REPOS allows it, as it allows all while it is unset. */
bool rules_allow_repository(const struct git_url *url);

/* Whether any program in any workspace may ask for it. That takes both settings' own word. */
bool rules_list_repository(const struct git_url *url);

/* Each of these fails with -EPERM, and says what the owner can do. */
int rules_check_pushing(struct error *err);
int rules_check_push_to(const struct git_url *url, struct error *err);
int rules_check_ref(const char *ref, struct error *err);
int rules_check_force(const char *ref, struct error *err); /* rewriting or deleting it */
int rules_check_push_option(const char *option, struct error *err);

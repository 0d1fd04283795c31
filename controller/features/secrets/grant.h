/*
 * Which workspace may use which secret, and where. Each is an entry of base/secrets.h that is
 * called "env:SCOPE:NAME", and is bound to its hosts. The scope is a workspace's id, or "all".
 *
 * A grant is {name, scope, hosts, store}, with hosts as NAME:PORT or *.NAME:PORT.
 */
#pragma once

#include "controller/base/record.h"

#define GRANT_FOR_ALL "all"
#define GRANT_VALUE_MAX (16 * KIB)

cJSON *grants_list(void);

/* Those that hold in a runtime. Its own hides one of the same name for all. */
cJSON *grants_of(const struct record *record);

/* Why no connection of that runtime can be given a key, as in "has no network"; or NULL. */
const char *grants_obstacle(const struct record *record);

/* Appends the hosts of those that hold in a runtime. */
void grants_add_hosts(const struct record *record, cJSON *hosts);

bool grant_covers(const cJSON *grant, const char *host, uint16_t port);

/* For the caller to free. It is the same for each value that the name ever has. */
char *grant_placeholder(const cJSON *grant);

/* May wait, for the keyring. The caller frees *value. */
int grant_value(const cJSON *grant, char **value, struct error *err);

/* `hosts` is an array, as the owner typed them. These check all that they are given. */
int grant_set(const char *scope, const char *name, const cJSON *hosts, const char *value,
              cJSON **grant, struct error *err);
int grant_remove(const cJSON *grant, struct error *err);

int grant_check_name(const char *name, struct error *err);

/* Appends the one spelling of a host, a pattern or an https URL. */
int grant_parse_host(struct slice typed, struct buf *spelling, struct error *err);

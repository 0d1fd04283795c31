/* What forks and archives need of the engine. These are as in struct backend. */
#pragma once

#include "controller/backend/backend.h"

int docker_copier_start(const char *id, const struct record *from, const struct record *to,
                        struct stream **stream, struct error *err);
int docker_copier_identify_image(const struct record *record, const struct rpc_progress *progress,
                                 cJSON *ids, struct error *err);
int docker_copier_export_root(const struct record *record, const char *id, struct stream **tar,
                              struct error *err);

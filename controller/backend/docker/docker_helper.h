/* Short commands of Berth's own on the engine. One that fails leaves its own words in `err`. */
#pragma once

#include "controller/base/record.h"

/*
 * In a new container of Berth's image, as root with a read-only system and no capabilities, but for
 * what `host`, a HostConfig, adds. Appends what it prints.
 */
int docker_helper_run(const cJSON *command, const cJSON *host, struct buf *output,
                      struct error *err);

/* In the record's runtime. */
int docker_helper_exec(const struct record *record, const cJSON *command, struct error *err);

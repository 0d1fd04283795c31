/*
 * Named volumes. Those that all workspaces of an image share are only caches: anyone may prune one,
 * and a kill may leave one half filled. So what is known of one is tied to a mark that it is given
 * when it is made, and is forgotten with this process.
 */
#pragma once

#include "lib/json/json.h"

#define VOLUME_BUNDLE "berth-bundle-"
#define VOLUME_OWNERS "berth-owners-"
#define VOLUME_NAME_MAX 160
#define VOLUME_MARK_MAX 64

struct shared_volume {
    char name[VOLUME_NAME_MAX];
    char mark[VOLUME_MARK_MAX];
};

int docker_volume_call(const char *method, const char *name, struct error *err);

/* Appends to a HostConfig's Mounts, and returns the entry. The image's files are never copied in.
 */
cJSON *docker_volume_mount(cJSON *mounts, const char *name, const char *target);

/* The volume with that prefix for an image, unmarked. */
struct shared_volume docker_volume_of_image(const char *prefix, const char *image_id);

/* This controller's volume of the heavy parts, for containers of a starter image. Also unmarked. */
struct shared_volume docker_volume_of_parts(void);

/* Reads its mark, and makes the volume if it is missing. */
int docker_volume_find_or_make(struct shared_volume *volume, struct error *err);

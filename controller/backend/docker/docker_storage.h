/* The folders of a workspace that outlive its runtime, as bind mounts or named volumes. */
#pragma once

#include "controller/base/record.h"

#include <sys/types.h>

struct docker_user {
    uid_t uid;
    gid_t gid;
};

/* Whom a hardened workstation runs as: someone who can write to its folders, and never root. */
struct docker_user docker_storage_user(const struct record *record);

/*
 * Appends to a HostConfig's Mounts. `outer` is berth-outer's folder, or NULL. The engine makes a
 * volume that is missing, so look first.
 */
int docker_storage_mount(const struct record *record, const char *outer, cJSON *mounts,
                         struct error *err);

/* Only /workspace and the home folder, so that no link in them can lead a chore into a system. */
int docker_storage_mount_for_chore(const struct record *record, cJSON *mounts, struct error *err);

/* Each folder that is there, in `parent`, without what the host has mounted below it. */
int docker_storage_mount_whole(const struct record *record, const char *parent, bool read_only,
                               cJSON *mounts, struct error *err);

/* As in struct backend. */
int docker_storage_find(const struct record *record, struct buf *missing, struct error *err);
int docker_storage_make(const struct record *record, struct error *err);
int docker_storage_chown(const struct record *record, struct error *err);
int docker_storage_erase(const struct record *record, struct error *err);
int docker_storage_erase_system(const struct record *record, const char *name, struct error *err);

/* Copies cloud CLIs' state from a host folder into the home folder, overwriting nothing. */
int docker_storage_copy_logins(const struct record *record, const char *folder, struct error *err);

/*
 * What a back end gives berth-outer, the half of init that builds the boundary.
 *
 * The container is privileged and its image is hostile, and an image's links can lead any path
 * that its maker knows to a file of his own. So all is mounted in one top-level folder with a new
 * random name, and the container runs
 *
 *   FOLDER/bundle/berth-outer run SYSTEM
 *
 * Nothing else may be started in that container but
 *
 *   FOLDER/bundle/berth-outer enter COMMAND [ARGUMENT...]
 *   FOLDER/bundle/berth-outer fence RULE... [-- COMMAND [ARGUMENT...]]
 *   FOLDER/bundle/berth-outer limit MEMORY_BYTES CPU_QUOTA_US
 *
 * The workstation reaches only DNS until `fence` has given it rules (fence.h), which replace any
 * earlier ones; a COMMAND is then entered. With `run-offline` for `run`, it has only loopback.
 * `limit` changes the copy of the container's limits that the workstation sees.
 *
 * A workstation with no capabilities has no outer half. It is fenced from another container in its
 * network namespace, which runs as root with only NET_ADMIN, and ends:
 *
 *   berth-outer fence-self UID RULE...       before the workstation's container starts, or
 *   berth-outer fence-and-release UID RULE...  while its init waits (FENCE_AWAIT_VARIABLE)
 *
 * UID is the workstation's user. With no RULE, only loopback is open. Nothing can connect inwards.
 */
#pragma once

#define OUTER_FOLDER_PREFIX "/.berth-"
#define OUTER_FOLDER_DIGITS 16

/* The mounts in that folder. */
#define OUTER_BUNDLE "bundle"      /* Berth's programs, read-only */
#define OUTER_PARTS "bundle/parts" /* optional, read-only: what a starter image lacks */
#define OUTER_REPO "repo"
#define OUTER_HOME "home"
#define OUTER_DOCKER "docker"
#define OUTER_SYSTEM "system"       /* holds FORMAT/SYSTEM/files, each made on first use */
#define OUTER_OWNERS "owners"       /* holds FORMAT/files, shared by all who have this image */
#define OUTER_CALL_BACK "call-back" /* optional, read-only: see call_back.h */

#define OUTER_FORMAT "v1"
#define OUTER_OWN_IMAGE "image" /* beside a system's files: what they lie on, if not the image */
#define OUTER_PROGRAM OUTER_BUNDLE "/berth-outer"

/* Where a workstation finds, read-only, each system but the one that it runs. */
#define OUTER_OLD_SYSTEMS "/run/berth/old-systems"

/* How `run` ends when it has started nothing, and how the line begins in which it says why. */
#define OUTER_EXIT_NO_BOUNDARY 78
#define OUTER_NO_BOUNDARY "cannot build the boundary"

/* "1" for the init inside. A back end sets it empty, or an image could claim that. */
#define OUTER_INSIDE_VARIABLE "BERTH_INSIDE"

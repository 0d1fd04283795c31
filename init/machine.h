/*
 * What PID 1 does before anything else can run, and after all has ended. In a container the engine
 * has done most of it. In a virtual machine nobody has.
 */
#pragma once

#include "lib/base/util.h"

#include <sys/mount.h>

#define MOUNT_DATA_ONLY (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* Mounts what is missing. In a virtual machine it also loads modules and brings up the network. */
void machine_prepare(void);

/* Sets the soft limit, which everything inherits, as high as is allowed and safe. */
void machine_set_open_files_limit(void);

/* As systemd leaves them. Nested containers that ask for mount propagation depend on it. */
void machine_share_mounts(void);

bool machine_is_virtual(void);

/* Whether berth-outer has built a boundary around it. */
bool machine_is_inside(void);

/* For a virtual machine, where the kernel panics if PID 1 exits. */
void machine_power_off(void);

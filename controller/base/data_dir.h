/* The data folder, as the place where a command line and the daemon find each other. */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

/*
 * With --detached, the daemon writes one line to this descriptor and closes it: an empty one when
 * it is serving, or why it cannot start.
 */
#define DAEMON_READY_FD 3

/* Makes it if need be, and keeps other users out of it. */
int data_dir_prepare(struct error *err);

/* Returns a descriptor to read and write a private file in it, which is made if need be. */
int data_dir_open(const char *name, int flags, struct error *err);

/* Fails if its disk is full. */
int data_dir_check_room(struct error *err);

/*
 * A file of reserved space, so that a deletion or a renewed token can be recorded on a full disk.
 * It is filled if there is room to spare, and spent a step at a time; false means none is left.
 * The last half is only for deletions, which make room.
 */
void data_dir_fill_reserve(void);
bool data_dir_spend_reserve(bool for_deletion);

/* The path by which this process reaches a socket in the folder, for the caller to free. */
char *data_dir_socket_path(const char *name);

/* The private socket. Both return a descriptor. */
int data_dir_listen(struct error *err);
int data_dir_connect(struct error *err);

/* Returns a descriptor that holds the daemon's lock; -EBUSY if another process has it. */
int data_dir_lock_daemon(struct error *err);

/* The process that holds that lock, or 0. -1 if it lies outside this pid namespace. */
pid_t data_dir_daemon_pid(void);

/* If berth.env names another data folder, stays in its own while a controller still runs there. */
void data_dir_prefer_running(void);

/* Returns a descriptor that holds the lock under which a daemon is started or stopped. */
int data_dir_lock_startup(struct error *err);

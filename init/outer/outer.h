/*
 * berth-outer: the half of init that has the host's privilege. As PID 1 of a privileged container
 * it builds a user namespace, starts berth-init as PID 1 in there, and then only passes signals on.
 *
 * It runs, loads and parses nothing that comes from the image or from inside. Any failure ends it
 * before anything of theirs has started. lib/protocol/outer.h says how it is called.
 */
#pragma once

/* `path` is this program's own, with no link in it, or NULL. */
int outer_main(const char *path, int argc, char *argv[]);

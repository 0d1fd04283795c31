/*
 * berth-init: PID 1 of a workstation, or a subreaper when something else is. Once it has started
 * its first child, no error makes it exit.
 */
#pragma once

int inner_main(int argc, const char *const argv[]);

/*
 * Starting bash takes longer than all the rest of a call, so after each plain command the shell for
 * the next is started ahead. It is an ordinary fresh shell, in a process tree of its own, that
 * waits for its script. It is used only if the next command wants just the environment and folder
 * that it has, and it goes away after a while unused.
 */
#pragma once

#include "agent/exec/spawn.h"

/* As process_tree_init and spawn_start together, if a shell that suits is waiting. */
bool standby_take(const struct process_spec *spec, char *const *envp, struct process_tree *tree,
                  struct spawn_ends *ends);

/* Soon starts a shell for another command like this, if it is of a kind that can have one. */
void standby_prepare(const struct process_spec *spec);

/* Whether this is the shell that waits. */
bool standby_is(pid_t pid);

/* Ends that shell, which init would wait for as for any job. */
void standby_dismiss(void);

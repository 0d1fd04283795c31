/*
 * The controller's hold on the injectors (process/serve.c). Each workspace has its own, so one that
 * is broken into holds no other's keys. It starts with the first connection, and again with the
 * next after it has died. It ends when it has had none for a while.
 */
#pragma once

#include "controller/features/secrets/handover.h"

struct injector;

/* Hands a connection over. Release *injector once that has ended. */
int injector_take(const char *workspace_id, const struct handover *fds, struct injector **injector,
                  struct error *err);
void injector_release(struct injector *injector);
DEFINE_AUTO(struct injector *, injector_release)

/* Ends those that have no connection, with whatever their memory still holds. */
void injectors_end_unused(void);

/* Ends all, and waits for that. */
void injectors_stop(void);

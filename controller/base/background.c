#include "controller/base/background.h"

#include "lib/io/fiber.h"

static struct fiber_group background;

void background_start(void (*function)(void *), void *argument)
{
    fiber_start(&background, function, argument);
}

void background_stop(void)
{
    fiber_group_stop(&background);
}

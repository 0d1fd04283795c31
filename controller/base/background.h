/* Work of the daemon that belongs to no request. It is ended before the records are closed. */
#pragma once

void background_start(void (*function)(void *), void *argument);
void background_stop(void);

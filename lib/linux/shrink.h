/* For a process that has set itself up, and from now on mostly waits. */
#pragma once

/*
 * Lets go of freed memory, and of the code and tables that are mapped, the loader's among them.
 * The kernel brings back what is used again, so it is for once, and not for each pause.
 */
void shrink_process(void);

/* For a process of berth-outer that has set itself up, and from now on mostly waits. */
#pragma once

/* Lets go of freed memory, and of the code that has run. The kernel brings back what runs again. */
void shrink_process(void);

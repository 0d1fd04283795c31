/* Docker's layers that a privileged workstation stored, whose marks only the host's root can read.
 */
#pragma once

/*
 * Renames the marks, once. Nothing inside may be running. A failure is only logged: the workstation
 * starts, and its Docker refuses to.
 */
void layers_convert(void);

/*
 * Takes from all that init starts the powers with which root in a privileged container damages its
 * host by accident. It is no boundary: docs/internals/init.md says what it leaves open.
 */
#pragma once

/* Call before the first child. A part that cannot be applied is reported, and the others hold. */
void guard_apply(void);

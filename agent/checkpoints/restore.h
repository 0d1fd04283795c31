/*
 * The agent's part in an undo. It replaces or removes only what is still just as the controller
 * expects, which is what the controller has a copy of. A file appears whole or not at all.
 */
#pragma once

#include "lib/io/stream.h"

/* Does what the frames say, and answers with what it could not do. 0 or a negative errno. */
int restore_serve(struct stream *stream);

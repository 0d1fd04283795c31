/* Pictures for a model to look at. */
#pragma once

#include "lib/tool.h"

/* Whether a file that starts with these bytes is a PNG, JPEG, GIF or WebP. */
bool picture_is_one(struct slice start);

/* Adds the picture to the reply, and its description to call->result. It blocks: use a thread. */
int picture_show(struct call *call, struct slice bytes, struct error *err);

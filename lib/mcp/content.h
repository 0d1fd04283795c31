/* Edits the blocks in a tool's result, as text, so that the rest keeps its own bytes. */
#pragma once

#include "lib/json/json_text.h"

/*
 * `result` is checked JSON whose `content` is an array. That becomes the array `blocks`, with a
 * block for `text` at its end unless that is SLICE_NONE. What would not fit changes nothing.
 */
int content_replace(struct buf *result, struct slice blocks, struct slice text);

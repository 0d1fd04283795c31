/*
 * The copier's end of lib/protocol/copier.h, on its standard input and output. These block, and end
 * the process once the controller has gone.
 */
#pragma once

#include "lib/json/json.h"
#include "lib/protocol/copier.h"

/* The payload of the next frame, which must be of that type. It lasts until the next call. */
struct slice frames_read(enum copier_frame type);

/* The same from any descriptor, with false in place of the process's end. */
bool frames_read_from(int fd, enum copier_frame type, struct slice *payload);

/* Data of any length goes in as many frames as it takes. */
void frames_write(enum copier_frame type, struct slice payload);
void frames_write_json(enum copier_frame type, const cJSON *payload);

/* Says how much is done, unless that was said a moment ago. */
void frames_tell_progress(int64_t bytes);

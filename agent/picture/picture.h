/*
 * Pictures for a model to look at. One that a client or a model refuses breaks the chat for good,
 * so each is checked, and scaled if need be, by berth-picture. Call these from a fiber.
 */
#pragma once

#include "lib/mcp/tool.h"

/* Adds the picture to the reply, and its true size to call->result. */
int picture_show(struct call *call, struct slice bytes, struct error *err);

/* Adds several, which share the room in one reply. What was scaled or left out goes in `notes`. */
void picture_show_figures(struct call *call, const struct buf *figures, size_t count,
                          struct buf *notes);

/* berth/pictures {content}: answers with the same blocks of a result, its pictures made to fit. */
int picture_handle_content(struct mcp_request *request, struct error *err);

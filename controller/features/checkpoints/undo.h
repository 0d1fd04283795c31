/* Undoing: the tool, and the finishing of one that a kill cut short. */
#pragma once

#include "controller/features/checkpoints/history.h"

extern const struct tool workspace_undo_tool;

/* The caller holds the history's turn, and saves a checkpoint afterwards. */
int undo_finish_interrupted(struct history *history, struct error *err);

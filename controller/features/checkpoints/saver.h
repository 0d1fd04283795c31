/*
 * Saves in the background, one at a time, however many ask. Whoever asks gets a ticket, which is
 * served by the first save that begins afterwards. An undo that was cut short is finished first.
 */
#pragma once

#include "controller/features/checkpoints/history.h"

uint64_t saver_ask(struct history *history);

/*
 * Waits until it is known what has changed, or until all of it is stored. They fail as a wait does;
 * how the save went is in the history's `failure`.
 */
int saver_await_found(struct history *history, uint64_t ticket);
int saver_await_saved(struct history *history, uint64_t ticket);

/* A watcher of the link: serves the agent's own requests for a save. */
void saver_follow(void *workspace);

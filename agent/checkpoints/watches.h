/*
 * Learns from inotify where the workspace may have changed. Whatever it cannot be sure of becomes a
 * suspect: everything at first, after an overflow and after a mount; and at each save, the folders
 * that have no watch.
 */
#pragma once

#include "agent/checkpoints/suspects.h"

extern struct suspects watches_suspects;

/* When the first and the last event came that made them suspect, by now_ms; 0 if there was none. */
extern int64_t watches_first_event_ms, watches_last_event_ms;

/* Returns a descriptor that is readable when there are events, or -1 if there will be none. */
int watches_start(void);
void watches_stop(void);

/* Takes in all that has happened until now. */
void watches_drain(void);

/*
 * A file that was made, written and removed may have been a second name of any other, which no
 * event tells. If there was such a file, this suspects everything.
 */
void watches_suspect_hidden_writes(void);

/* Hands the suspects over, tidied, for a listing of them. */
struct suspects watches_take(void);

/* Call for each folder that is listed, before reading it. False if it has to stay a suspect. */
bool watches_add(int folder, struct slice path);

/* After a whole listing: lets go of the folders that have left the workspace. */
void watches_end_listing(const struct suspects *listed);

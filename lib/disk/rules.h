/*
 * When a workspace is full, and what follows if it grows even so. This only decides.
 *
 * The limit is simple. Of the reserve, a workspace is kept out once it has itself grown by an
 * allowance since the disk came near it; so whoever is filling the disk stops at the reserve, and
 * others have a little room. Nobody gets the second half.
 *
 * A full workspace can still make folders and small files, and Docker its records. Each time that
 * they add up to something is a strike, and later strikes are harder.
 */
#pragma once

#include "lib/disk/processes.h"
#include "lib/disk/space.h"
#include "lib/protocol/disk.h"

#define RULES_STRIKES_MAX 100

/* A use that later ones are compared with. While it is rough, a walk's correction moves it too. */
struct baseline {
    int64_t used;
    int64_t rough_until_us; /* a walk that begins after this makes it exact; 0 once one has */
};

struct rules {
    int64_t limit;
    bool is_full, is_near_reserve;
    int64_t strikes, strikes_this_run;
    int64_t room; /* until it is full, or below 0 */
    enum disk_bound bound;

    struct baseline at_reserve, at_strike;
    int64_t docker_paused_until_ms;
};

enum verdict {
    VERDICT_NO_CHANGE,
    VERDICT_FULL,
    VERDICT_HAS_ROOM,
    VERDICT_STRIKE,
    VERDICT_END, /* of the workstation */
};

/* Whether only an allowance is left to each workspace. */
bool rules_near_reserve(const struct space *space);

/* What must outlast a stop, as a small number: its strikes, or how much of its allowance is gone.
 */
int64_t rules_note(const struct rules *rules, int64_t used, const struct space *space);
bool rules_note_says_full(int64_t note);

/* At a start: goes on from a note, or else from the most that it can have spent. */
void rules_resume(struct rules *rules, int64_t note, int64_t used, const struct space *space);
void rules_spend(struct rules *rules, int64_t spent, int64_t used, const struct space *space);

enum verdict rules_judge(struct rules *rules, int64_t used, const struct space *space);

/* Takes in by how much a walk that began at `began_us` has corrected the use. */
void rules_correct(struct rules *rules, int64_t correction, int64_t began_us);

/* How much can be written before the next verdict. */
int64_t rules_margin(const struct rules *rules, int64_t used, const struct space *space);

enum writes rules_writes(const struct rules *rules);

#include "lib/disk/rules.h"

/* So that a workspace at the very edge is not full and has room by turns. */
#define ROOM_TO_REOPEN ((int64_t)MIB / 4)

#define STRIKE_GROWTH ((int64_t)(16 * MIB))
#define STRIKE_GROWTH_SHARE 32 /* of what is free, if that is less */
#define LATE_STRIKE_GROWTH ((int64_t)MIB)
#define EARLY_STRIKES 3
#define STRIKES_TO_END 12
#define DOCKER_PAUSE_MS 2000

/* A note is 0; or 1 and the strikes, if full; or this and the parts of its allowance spent. */
#define NOTE_OF_SPENDING 128
#define ALLOWANCE_PARTS 1024

static int64_t allowance(const struct space *space)
{
    return space->reserve / SPACE_ALLOWANCE_SHARE;
}

static struct baseline baseline_at(int64_t used)
{
    return (struct baseline){used, now_us()};
}

bool rules_near_reserve(const struct space *space)
{
    return space->reserve && space->free < space->reserve + allowance(space);
}

static int64_t allowance_part(const struct space *space)
{
    return MAX(allowance(space) / space->weight / ALLOWANCE_PARTS, 1);
}

void rules_spend(struct rules *rules, int64_t spent, int64_t used, const struct space *space)
{
    rules->is_near_reserve = rules_near_reserve(space);
    rules->at_reserve = baseline_at(used - MIN(spent, allowance(space) / space->weight));
}

int64_t rules_note(const struct rules *rules, int64_t used, const struct space *space)
{
    int64_t parts = (used - rules->at_reserve.used) / allowance_part(space);

    if (rules->is_full)
        return 1 + rules->strikes;
    return rules->is_near_reserve && parts > 0 ? NOTE_OF_SPENDING + MIN(parts, ALLOWANCE_PARTS) : 0;
}

bool rules_note_says_full(int64_t note)
{
    return note > 0 && note < NOTE_OF_SPENDING;
}

void rules_resume(struct rules *rules, int64_t note, int64_t used, const struct space *space)
{
    if (rules_note_says_full(note)) {
        rules->is_full = true;
        rules->strikes = MIN(note - 1, RULES_STRIKES_MAX);
        rules->at_strike = baseline_at(used);
        rules_spend(rules, INT64_MAX, used, space);
    } else if (note > 0) {
        rules_spend(rules, MIN(note - NOTE_OF_SPENDING, ALLOWANCE_PARTS) * allowance_part(space),
                    used, space);
    }
}

static int64_t room_on_host(struct rules *rules, int64_t used, const struct space *space)
{
    bool was_near = TAKE_VALUE(rules->is_near_reserve, rules_near_reserve(space));

    if (!rules->is_near_reserve)
        return space->reserve ? space->free - space->reserve : MAX(space->free, ROOM_TO_REOPEN);
    if (!was_near)
        rules->at_reserve = baseline_at(used);

    int64_t allowed = rules->at_reserve.used + allowance(space) / space->weight - used;
    return MAX(space->free - space->reserve, MIN(allowed, space->free - space->reserve / 2));
}

static int64_t until_strike(const struct rules *rules, int64_t used, const struct space *space)
{
    int64_t growth = rules->strikes > EARLY_STRIKES ? LATE_STRIKE_GROWTH : STRIKE_GROWTH;

    growth =
        MIN(growth, MAX(space->free / space->weight / STRIKE_GROWTH_SHARE, LATE_STRIKE_GROWTH));
    return rules->at_strike.used + growth - used;
}

static enum verdict strike(struct rules *rules, int64_t used)
{
    rules->at_strike = baseline_at(used);
    rules->strikes = MIN(rules->strikes + 1, RULES_STRIKES_MAX);
    rules->docker_paused_until_ms = now_ms() + DOCKER_PAUSE_MS;
    return ++rules->strikes_this_run >= STRIKES_TO_END ? VERDICT_END : VERDICT_STRIKE;
}

enum verdict rules_judge(struct rules *rules, int64_t used, const struct space *space)
{
    int64_t on_host = room_on_host(rules, used, space);
    bool by_limit = rules->limit && rules->limit - used <= on_host;

    rules->bound = by_limit ? DISK_BOUND_LIMIT : DISK_BOUND_RESERVE;
    rules->room = by_limit ? rules->limit - used : on_host;
    if (!rules->is_full && rules->room <= 0) {
        rules->is_full = true;
        rules->at_strike = baseline_at(used);
        return VERDICT_FULL;
    }
    if (rules->is_full && rules->room >= MIN(ROOM_TO_REOPEN, allowance(space) / 2 ?: INT64_MAX)) {
        rules->is_full = false;
        rules->strikes = rules->strikes_this_run = 0;
        return VERDICT_HAS_ROOM;
    }
    if (rules->is_full && until_strike(rules, used, space) < 0)
        return strike(rules, used);
    return VERDICT_NO_CHANGE;
}

static void correct(struct baseline *baseline, int64_t correction, int64_t began_us)
{
    if (baseline->rough_until_us)
        baseline->used += correction;
    if (began_us >= baseline->rough_until_us)
        baseline->rough_until_us = 0;
}

void rules_correct(struct rules *rules, int64_t correction, int64_t began_us)
{
    correct(&rules->at_reserve, correction, began_us);
    correct(&rules->at_strike, correction, began_us);
}

int64_t rules_margin(const struct rules *rules, int64_t used, const struct space *space)
{
    return rules->is_full ? until_strike(rules, used, space) : rules->room;
}

enum writes rules_writes(const struct rules *rules)
{
    if (!rules->is_full)
        return WRITES_ALLOWED;
    if (rules->strikes > EARLY_STRIKES || now_ms() < rules->docker_paused_until_ms)
        return WRITES_REFUSED;
    return WRITES_BY_DOCKER;
}

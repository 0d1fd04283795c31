#include "lib/io/budget.h"

static bool has_room(const struct budget *budget, size_t bytes)
{
    return budget->used == 0 || bytes <= budget->limit - MIN(budget->used, budget->limit);
}

static int wait_turn(struct budget *budget, size_t bytes)
{
    int r = fiber_lock(&budget->line);
    if (r < 0)
        return r;
    while (r == 0 && !has_room(budget, bytes))
        r = fiber_wait(&budget->freed);
    fiber_unlock(&budget->line);
    return r;
}

int budget_take(struct budget *budget, size_t bytes, struct budget_share *share, struct error *err)
{
    int r = bytes ? wait_turn(budget, bytes) : 0;

    if (r < 0)
        return error_sys(err, r, "other calls were using all the %s", budget->name);
    budget->used += bytes;
    *share = (struct budget_share){budget, bytes};
    return 0;
}

bool budget_try_grow(struct budget *budget, size_t bytes, struct budget_share *share)
{
    size_t more = bytes - MIN(bytes, share->bytes);

    if (!has_room(budget, more))
        return false;
    budget->used += more;
    *share = (struct budget_share){budget, share->bytes + more};
    return true;
}

void budget_shrink(struct budget_share *share, size_t bytes)
{
    if (bytes >= share->bytes)
        return;
    share->budget->used -= share->bytes - bytes;
    share->bytes = bytes;
    fiber_wake(&share->budget->freed);
}

void budget_release(struct budget_share *share)
{
    budget_shrink(share, 0);
}

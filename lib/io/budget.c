#include "lib/io/budget.h"

struct budget_waiter {
    struct budget_waiter *next;
    struct waitq turn;
};

static bool has_room(const struct budget *budget, size_t bytes)
{
    return budget->used == 0 || bytes <= budget->limit - MIN(budget->used, budget->limit);
}

static void wake_first(struct budget *budget)
{
    if (budget->first)
        fiber_wake(&budget->first->turn);
}

/* The link that points to `waiter`; for NULL, the end of the line. */
static struct budget_waiter **link_to(struct budget *budget, const struct budget_waiter *waiter)
{
    struct budget_waiter **link = &budget->first;

    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

static int wait_turn(struct budget *budget, size_t bytes)
{
    struct budget_waiter self = {0};
    int r = 0;

    *link_to(budget, NULL) = &self;
    while (r == 0 && (budget->first != &self || !has_room(budget, bytes)))
        r = fiber_wait(&self.turn);
    *link_to(budget, &self) = self.next;
    wake_first(budget);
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
    wake_first(share->budget);
}

void budget_release(struct budget_share *share)
{
    budget_shrink(share, 0);
}

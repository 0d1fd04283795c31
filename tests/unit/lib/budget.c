#include "lib/io/budget.h"

#include "tests/unit/check.h"

struct taker {
    struct budget *budget;
    size_t bytes;
    struct budget_share share;
    struct fiber_group group;
    int result;
};

static void take(void *argument)
{
    struct taker *taker = argument;
    struct error err;

    taker->result = budget_take(taker->budget, taker->bytes, &taker->share, &err);
}

static void do_nothing(UNUSED void *argument)
{
}

/* Lets the fibers that can run do so, and those that they wake. */
static void settle(void)
{
    for (int turn = 0; turn < 4; turn++) {
        struct fiber_group last = {0};

        fiber_start(&last, do_nothing, NULL);
        fiber_group_wait(&last, 0);
    }
}

static void ask(struct taker *taker, struct budget *budget, size_t bytes)
{
    *taker = (struct taker){.budget = budget, .bytes = bytes};
    fiber_start(&taker->group, take, taker);
    settle();
}

static int take_in_order(UNUSED void *argument)
{
    struct budget budget = {.name = "memory", .limit = 10};
    struct taker first, large, small;

    ask(&first, &budget, 6);
    ask(&large, &budget, 7);
    ask(&small, &budget, 1);
    assert_int_equal(budget.used, 6);
    budget_shrink(&first.share, 3);
    settle();
    assert_int_equal(large.share.bytes, 7);
    assert_int_equal(small.share.bytes, 0);
    budget_release(&first.share);
    settle();
    assert_int_equal(budget.used, 8);
    return 0;
}

static int take_more_than_all(UNUSED void *argument)
{
    struct budget budget = {.name = "memory", .limit = 10};
    struct taker before, huge, after;

    ask(&before, &budget, 1);
    ask(&huge, &budget, 50);
    ask(&after, &budget, 1);
    assert_int_equal(budget.used, 1);
    budget_release(&before.share);
    settle();
    assert_int_equal(budget.used, 50);
    budget_release(&huge.share);
    settle();
    assert_int_equal(after.share.bytes, 1);
    return 0;
}

static int cancel_a_waiter(UNUSED void *argument)
{
    struct budget budget = {.name = "memory", .limit = 10};
    struct taker first, large, small;

    ask(&first, &budget, 6);
    ask(&large, &budget, 7);
    ask(&small, &budget, 1);
    fiber_group_stop(&large.group);
    settle();
    assert_int_equal(large.result, -ECANCELED);
    assert_int_equal(budget.used, 7);
    return 0;
}

TEST(shares_are_granted_in_order)
{
    fiber_main(take_in_order, NULL);
}

TEST(a_share_larger_than_the_budget_goes_alone)
{
    fiber_main(take_more_than_all, NULL);
}

TEST(a_cancelled_waiter_makes_way)
{
    fiber_main(cancel_a_waiter, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_granted_in_order),
        cmocka_unit_test(a_share_larger_than_the_budget_goes_alone),
        cmocka_unit_test(a_cancelled_waiter_makes_way),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Runs a target on each file in tests/fuzz/seeds/TARGET, as one test each. Needs no libFuzzer. */
#include "lib/base/fs.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/check.h"

#include <glob.h>

#define SEED_SECONDS_MAX 120

static void replay(void **path)
{
    AUTO_BUF struct buf seed = {0};
    struct error err;

    if (fs_read(*path, &seed, &err) < 0)
        fail_msg("%s", err.message);
    alarm(SEED_SECONDS_MAX);
    fuzz_run(buf_slice(&seed));
}

int main(void)
{
    const char *target = program_invocation_short_name;
    AUTO_FREE char *pattern = xasprintf("tests/fuzz/seeds/%s/*", target);
    CLEANUP(globfree) glob_t seeds = {0};

    ensure(glob(pattern, 0, NULL, &seeds) == 0);
    AUTO_FREE struct CMUnitTest *tests = xcalloc(seeds.gl_pathc, sizeof(*tests));
    for (size_t i = 0; i < seeds.gl_pathc; i++)
        tests[i] = (struct CMUnitTest){
            .name = seeds.gl_pathv[i], .test_func = replay, .initial_state = seeds.gl_pathv[i]};
    return _cmocka_run_group_tests(target, tests, seeds.gl_pathc, NULL, NULL);
}

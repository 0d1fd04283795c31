#include "lib/base/temporary.h"
#include "lib/base/tree.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static size_t count_names(const char *path)
{
    AUTO(closedir) DIR *folder = tree_open(AT_FDCWD, path);
    size_t count = 0;

    while (tree_next_name(folder))
        count++;
    return count;
}

TEST(what_a_killed_replacement_wrote_is_removed_by_the_next_program)
{
    AUTO_FREE char *folder = xasprintf("%s/fs-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *path = xasprintf("%s/secrets", folder), *notes = xasprintf("%s/notes", folder);
    AUTO_BUF struct buf text = {0};
    struct error err;
    int status;

    assert_int_equal(fs_replace(path, slice_of("old"), 0600, &err), 0);
    pid_t child = fork();
    if (child == 0) {
        temporary_start(notes);
        signal(SIGXFSZ, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, 1});
        _exit(fs_replace(path, slice_of("new"), 0600, &err));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(count_names(folder), 3);

    temporary_start(notes);
    assert_int_equal(count_names(folder), 2);
    assert_int_equal(fs_read(path, &text, &err), 0);
    assert_slice(buf_slice(&text), "old");
    tree_remove(AT_FDCWD, folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_killed_replacement_wrote_is_removed_by_the_next_program),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

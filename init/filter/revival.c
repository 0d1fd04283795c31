#include "init/filter/revival.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PAUSE_US 200000

static struct {
    atomic_size_t len;
    char words[REVIVAL_RULES_MAX];
} * shared;

int revival_begin(struct error *err)
{
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_errno(err, "cannot keep the rules");

    for (;; usleep(PAUSE_US)) {
        pid_t child = fork();
        int status;

        if (child == 0)
            return 0;
        if (child < 0)
            continue;
        if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
            return error_errno(err, "cannot wait for the filter");
        if (WIFEXITED(status))
            exit(WEXITSTATUS(status));
    }
}

void revival_keep_rules(struct slice words)
{
    shared->len = 0;
    if (words.len > sizeof(shared->words))
        return;
    memcpy(shared->words, words.data, words.len);
    shared->len = words.len;
}

struct slice revival_kept_rules(void)
{
    return SLICE(shared->words, shared->len);
}

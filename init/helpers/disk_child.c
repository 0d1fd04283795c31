#include "init/helpers/disk_child.h"

#include "lib/linux/shrink.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static int line;

static int64_t ask(enum errand errand)
{
    int64_t answer;

    if (send(line, &(char){(char)errand}, 1, 0) < 0 || recv(line, &answer, sizeof(answer), 0) <= 0)
        _exit(EXIT_FAILURE);
    return answer;
}

static int set_alarm(void)
{
    return (int)ask(ERRAND_SET_ALARM);
}

static void clear_alarm(void)
{
    ask(ERRAND_CLEAR_ALARM);
}

static int64_t read_quota(void)
{
    return ask(ERRAND_READ_QUOTA);
}

static void set_quota(bool is_full)
{
    ask(is_full ? ERRAND_LOOSEN_QUOTA : ERRAND_TIGHTEN_QUOTA);
}

int disk_child_run(struct watcher_setup *setup, bool has_quota, int parent, int listener,
                   struct error *err)
{
    line = parent;
    mallopt(M_ARENA_MAX, 1);
    prctl(PR_SET_NAME, "berth-disk");
    setup->set_alarm = set_alarm;
    setup->clear_alarm = clear_alarm;
    setup->sources.quota_used = has_quota ? read_quota : NULL;
    setup->set_quota = has_quota ? set_quota : NULL;

    int r = watcher_open(setup, err);
    shrink_process();
    if (r == 0 && send(line, &(char){ERRAND_READY}, 1, 0) > 0)
        watcher_run(listener);
    return r;
}

#include "controller/features/history/history.h"

#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/workspace/workspace.h"

#define EVENT_LINE_MAX (256 * KIB)

/* An agent may report this many at once, and then one for each interval. */
#define BURST 256
#define INTERVAL_MS 20

void job_ends_follow(void *argument)
{
    struct workspace *workspace = argument;
    AUTO_BUF struct buf line = BUF_LIMITED(EVENT_LINE_MAX);
    AUTO_STREAM struct stream *events = NULL;
    struct error err;

    if (link_open_stream(workspace, "berth/events", NULL, &events, NULL, &err) < 0)
        return;
    for (int64_t due = 0; (fiber_sleep(due - now_ms()) ?: journal_wait_for_room()) == 0;) {
        int r = stream_read_line(events, &line);
        if (r <= 0 && r != -EMSGSIZE)
            return;

        struct slice event = buf_slice(&line);
        if (json_check(event, &err) == 0 &&
            json_string_is(json_member(event, "event"), "job_ended")) {
            audit_record_job_end(&workspace->record, event);
            workspace->last_used = now_ms();
        }
        due = MAX(due, now_ms() - BURST * INTERVAL_MS) + INTERVAL_MS;
    }
}

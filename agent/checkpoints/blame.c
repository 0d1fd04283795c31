#include "agent/checkpoints/blame.h"

#include "agent/exec/process.h"
#include "agent/exec/table.h"

#define COMMAND_MAX (2 * KIB)
#define WRITING_MS 10000

static LIST_HEAD(, work) at_work; /* newest first */
static uint64_t last_cause;
static cJSON *blamed;

void blame_begin(struct work *work)
{
    work->cause = ++last_cause;
    work->fiber = fiber_self();
    LIST_INSERT_HEAD(&at_work, work, link);
}

void blame_end(struct work *work)
{
    if (work->fiber)
        LIST_REMOVE(work, link);
    work->fiber = NULL;
}

void blame_note_new_job(struct job *job)
{
    const struct work *work;

    LIST_FOREACH(work, &at_work, link)
        if (work->fiber == fiber_self())
            break;
    job->changes.cause = work ? work->cause : ++last_cause;
    job->changes.tool = work ? work->tool : "berth exec";
}

cJSON *blame_cause_json(uint64_t cause)
{
    return json_format("%s-%llu", table_epoch(), (unsigned long long)cause);
}

static cJSON *describe(uint64_t cause, const char *tool, struct slice command,
                       const struct job *job)
{
    char id[JOB_ID_SIZE];

    return JSON_OF({"cause", blame_cause_json(cause)}, {"tool", json_string(tool)},
                   {"command", command.len ? json_text(slice_head(command, COMMAND_MAX)) : NULL},
                   {"jobId", job ? json_string(job_id(job, id)) : NULL});
}

void blame_job(struct job *job)
{
    blamed = blamed
                 ?: describe(job->changes.cause ?: ++last_cause, job->changes.tool,
                             slice_of(job->command), job);
}

static struct job *job_of(const struct work *work)
{
    struct slice named = json_member(work->arguments, "job_id");
    char id[JOB_ID_SIZE];
    struct job *job;

    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link)
        if (job->kind == JOB_COMMAND && (named.len ? json_string_is(named, job_id(job, id))
                                                   : job->changes.cause == work->cause))
            break;
    return job;
}

void blame_work(const struct work *work)
{
    static const char *const telling[] = {"command", "code", "path", "message", "name"};
    const struct job *job = job_of(work);
    AUTO_BUF struct buf command = {0};

    for (size_t i = 0; i < ARRAY_SIZE(telling) && !command.len; i++)
        json_unquote(&command, json_member(work->arguments, telling[i]));
    if (!command.len && job)
        buf_puts(&command, job->command);
    blamed = blamed ?: describe(work->cause, work->tool, buf_slice(&command), job);
}

/* One that has slept since the last save has written nothing. */
static bool has_run(struct job *job)
{
    int64_t used = process_cpu_time(job);

    return TAKE_VALUE(job->changes.cpu_time, used) != used || used <= 0;
}

cJSON *blame_take(void)
{
    struct job *job;

    if (!LIST_EMPTY(&at_work))
        blame_work(LIST_FIRST(&at_work));
    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link)
        if (job->kind == JOB_COMMAND && job->running && has_run(job))
            blame_job(job);
    return TAKE_PTR(blamed);
}

void blame_confirm(cJSON *blame, int64_t wrote_ms)
{
    const char *id = json_get_string(blame, "jobId");
    AUTO_JOB struct job *job = NULL;

    if (id && wrote_ms && table_find(id, &job, IGNORE_ERROR) == 0)
        job->changes.wrote_ms = wrote_ms;
    cJSON_Delete(blame);
}

void blame_give_back(cJSON *blame)
{
    cJSON_Delete(blamed ? blame : NULL);
    blamed = blamed ?: blame;
}

const struct job *blame_find_writer(void)
{
    const struct job *job;

    TAILQ_FOREACH(job, &table_jobs, link)
        if (job->kind == JOB_COMMAND && job->running && job->changes.wrote_ms &&
            now_ms() - job->changes.wrote_ms < WRITING_MS)
            break;
    return job;
}

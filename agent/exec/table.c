#include "agent/exec/table.h"

#include "agent/exec/report.h"
#include "lib/base/units.h"

#define ENDED_JOBS_MAX 256
#define LOGS_TOTAL_MAX (16 * MIB)
#define EPOCH_DIGITS 6

#define STATUS_RUNNING_MAX 32
#define STATUS_ENDED_MAX 8

struct job_list table_jobs = TAILQ_HEAD_INITIALIZER(table_jobs);
static struct job_list ended_jobs = TAILQ_HEAD_INITIALIZER(ended_jobs); /* the oldest first */
static uint64_t last_number;
static size_t ended_count;

const char *table_epoch(void)
{
    static char epoch[EPOCH_DIGITS + 1];

    if (!*epoch)
        random_hex(epoch, sizeof(epoch));
    return epoch;
}

void table_add(struct job *job)
{
    static uint64_t last_private_number = UINT64_C(1) << 32;

    job->number = job->kind == JOB_PRIVATE ? ++last_private_number : ++last_number;
    if (job->kind != JOB_PRIVATE) {
        job_ref(job);
        TAILQ_INSERT_TAIL(&table_jobs, job, link);
    }
}

static size_t blocks_held(const struct job *job)
{
    return job->logs[JOB_STDOUT].block_count + job->logs[JOB_STDERR].block_count;
}

/* Whether someone may yet come back for it: to learn how it ended, or to stop what it left. */
static bool is_awaited(const struct job *job)
{
    return (job->announced && !job->end_reported) || job->feeds || job->has_leftovers;
}

/* Age counts from a job's end or from its last look-up, so that a long job is not born old. */
static void touch(struct job *job)
{
    if (!job->among_ended.tqe_prev)
        return;
    TAILQ_REMOVE(&ended_jobs, job, among_ended);
    TAILQ_INSERT_TAIL(&ended_jobs, job, among_ended);
}

/* The oldest ended job that nobody holds; any that is awaited comes after those that are not. */
static struct job *find_evictable(size_t least_blocks)
{
    struct job *job, *awaited = NULL;

    TAILQ_FOREACH(job, &ended_jobs, among_ended) {
        if (job->references > 1 + job->feeds || blocks_held(job) < least_blocks)
            continue;
        if (!is_awaited(job))
            return job;
        awaited = awaited ?: job;
    }
    return awaited;
}

static void evict(struct job *job)
{
    TAILQ_REMOVE(&table_jobs, job, link);
    TAILQ_REMOVE(&ended_jobs, job, among_ended);
    ended_count--;
    job->evicted = true;
    for (int i = 0; i < JOB_STREAMS; i++)
        job_log_free(&job->logs[i]);
    job_unref(job);
}

void table_note_end(struct job *job)
{
    struct job *oldest;

    if (job->kind != JOB_PRIVATE) {
        TAILQ_INSERT_TAIL(&ended_jobs, job, among_ended);
        ended_count++;
    }
    while (ended_count > ENDED_JOBS_MAX && (oldest = find_evictable(0)))
        evict(oldest);
}

/* Ended jobs give up the middle of their logs first, oldest first; then the longest log does. */
static bool shrink_a_log(void)
{
    struct job_log *longest = NULL;
    struct job *job;

    TAILQ_FOREACH(job, &table_jobs, link)
        for (int i = 0; i < JOB_STREAMS && !job->paced_by; i++) {
            if (!job->running && job->end_reported && job_log_shrink(&job->logs[i]))
                return true;
            if (!longest || job->logs[i].block_count > longest->block_count)
                longest = &job->logs[i];
        }
    return longest && job_log_shrink(longest);
}

void table_note_growth(void)
{
    while (job_log_total() > LOGS_TOTAL_MAX) {
        struct job *oldest = find_evictable(1);

        if (oldest && !is_awaited(oldest) && blocks_held(oldest) <= 2 * JOB_LOG_BLOCKS_MIN)
            evict(oldest);
        else if (!shrink_a_log())
            break;
    }
}

/* An id ends "<epoch>-<number>". What comes before that is the controller's business. */
static bool parse_id(const char *id, struct slice *epoch, int64_t *number)
{
    const char *dash = strrchr(id, '-');

    if (!dash || dash - id < EPOCH_DIGITS)
        return false;
    *epoch = SLICE(dash - EPOCH_DIGITS, EPOCH_DIGITS);
    return strspn(epoch->data, "0123456789abcdef") == EPOCH_DIGITS &&
           (epoch->data == id || epoch->data[-1] == '-') &&
           slice_to_int(slice_of(dash + 1), 1, INT64_MAX, number) == 0;
}

int table_find(const char *id, struct job **found, struct error *err)
{
    struct slice epoch;
    struct job *job;
    int64_t number;

    if (!parse_id(id, &epoch, &number) ||
        (slice_is(epoch, table_epoch()) && (uint64_t)number > last_number))
        return error_set(err, ENOENT,
                         "there is no job \"%.*s\"; pass a jobId exactly as it was given "
                         "(workspace_status lists the running ones)",
                         SLICE_ARG(slice_of(id)));
    if (!slice_is(epoch, table_epoch()))
        return error_set(err, ESTALE,
                         "The workstation or its agent has restarted since this job began, so its "
                         "outcome is unknown. Check its effects before running it again.");
    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link)
        if (job->number == (uint64_t)number) {
            touch(job);
            *found = job_ref(job);
            return 0;
        }
    return error_set(err, ESTALE, "This job ended long ago, and its record is no longer kept.");
}

struct job *table_find_request(const char *request_key)
{
    struct job *job;

    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link)
        if (streq(job->request_key, request_key))
            break;
    return job;
}

struct job *table_find_latest(const char *name)
{
    struct job *job;

    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link)
        if (name ? streq(job->name, name) : job->kind == JOB_COMMAND)
            break;
    return job;
}

void table_describe(cJSON *status)
{
    cJSON *running = cJSON_AddArrayToObject(status, "jobs");
    cJSON *ended = cJSON_AddArrayToObject(status, "lastCommands");
    int running_count = 0, ended_shown = 0;
    char time[UNITS_TEXT_SIZE];
    struct job *job;

    TAILQ_FOREACH_REVERSE(job, &table_jobs, job_list, link) {
        if (job->kind != JOB_COMMAND || (job->running ? ++running_count > STATUS_RUNNING_MAX
                                                      : ++ended_shown > STATUS_ENDED_MAX))
            continue;

        cJSON *entry = report_state(job);
        report_set_command(entry, job->command);
        json_set_string(entry, "startedAt", units_format_time(job->started_at, time));
        cJSON_InsertItemInArray(job->running ? running : ended, 0, entry);
    }
    if (running_count > STATUS_RUNNING_MAX)
        json_set_int(status, "jobsNotShown", running_count - STATUS_RUNNING_MAX);
}

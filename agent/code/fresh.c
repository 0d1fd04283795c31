#include "agent/methods.h"

#include "agent/exec/table.h"
#include "lib/json/filename.h"
#include "lib/mcp/tool.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>

#define OUTPUT_FOLDER "/output/." /* with the dot, it may be a link */
#define NAMED_MAX 32
#define VISITS_MAX 10000
#define OPEN_FOLDERS_MAX 16

/* One version of one file. */
struct stamp {
    uint64_t inode;
    int64_t size, seconds, nanoseconds;
};

/* nftw passes no context. The walk never waits, so there is one at a time. */
static struct {
    struct buf before, now; /* of stamps; `before` is sorted */
    cJSON *paths;
    size_t visits, fresh;
} walk;

static int compare_stamps(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct stamp));
}

static bool any_command_runs(void)
{
    const struct job *job;

    TAILQ_FOREACH(job, &table_jobs, link)
        if (job->kind == JOB_COMMAND && job->running)
            return true;
    return false;
}

/* The kernel refuses a lease on a file that is open for writing. SIGURG is one that we ignore. */
static bool is_being_written(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
           errno == EAGAIN;
}

static int visit(const char *path, const struct stat *st, int type, UNUSED struct FTW *place)
{
    if (++walk.visits > VISITS_MAX)
        return -1;
    if (type != FTW_F || !S_ISREG(st->st_mode))
        return 0;

    struct stamp stamp = {st->st_ino, st->st_size, st->st_ctim.tv_sec, st->st_ctim.tv_nsec};
    if (!bsearch(&stamp, buf_slice(&walk.before).data, walk.before.len / sizeof(stamp),
                 sizeof(stamp), compare_stamps)) {
        if (any_command_runs() && is_being_written(path))
            return 0;
        if (++walk.fresh <= NAMED_MAX)
            cJSON_AddItemToArray(walk.paths,
                                 filename_json(slice_skip(slice_of(path), sizeof(OUTPUT_FOLDER))));
    }
    buf_append(&walk.now, SLICE(&stamp, sizeof(stamp)));
    return 0;
}

static void look(cJSON *paths)
{
    walk.paths = paths;
    walk.visits = walk.fresh = 0;
    buf_clear(&walk.now);
    nftw(OUTPUT_FOLDER, visit, OPEN_FOLDERS_MAX, FTW_PHYS);
}

void fresh_mark_result(struct mcp_request *request)
{
    AUTO_JSON cJSON *paths = cJSON_CreateArray();
    struct buf *result = &request->result;

    if (!json_member(request->meta, TOOL_FRESH_KEY).data ||
        !slice_ends_with(buf_slice(result), "}") || buf_room(result) < KIB)
        return;
    look(paths);
    buf_truncate(result, result->len - 1);
    buf_printf(result, ",\"" TOOL_FRESH_KEY "\":%s}",
               walk.fresh || walk.visits > VISITS_MAX ? "true" : "false");
}

int fresh_handle(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();

    look(cJSON_AddArrayToObject(result, "paths"));
    buf_free(&walk.before);
    walk.before = TAKE_VALUE(walk.now, (struct buf){0});
    if (walk.before.len)
        qsort(walk.before.data, walk.before.len / sizeof(struct stamp), sizeof(struct stamp),
              compare_stamps);
    json_set_bool(result, "many", walk.fresh > NAMED_MAX || walk.visits > VISITS_MAX);
    json_print(&request->result, result);
    return 0;
}

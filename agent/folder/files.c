/* The workspace's side of a folder: see lib/folder/side.h. */
#include "agent/methods.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/process.h"
#include "agent/files/path.h"
#include "agent/system/disk.h"
#include "lib/base/fs.h"
#include "lib/folder/side.h"

#define ARGUMENTS_MAX 24

static int run_git(const char *folder, const char *const *arguments, struct slice input,
                   struct buf *out, struct error *err)
{
    const char *argv[ARGUMENTS_MAX] = {"git", "-c", "core.fsmonitor="}, **next = argv + 3;
    AUTO(job_abandon) struct job *job = NULL;

    while (*arguments)
        *next++ = *arguments++;
    int r = process_capture(
        &(struct process_spec){JOB_PRIVATE, .argv = argv, .cwd = folder, .input = input}, &job, out,
        err);
    if (r == -ENOPKG)
        return error_set(err, r, "this workstation has no git; install it there");
    return r == 0 && job->exit_code != 0 ? error_set(err, EIO, "git ls-files failed") : r;
}

static int serve(struct mcp_request *request, void (*work)(const struct side *, struct stream *),
                 struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    struct stream *stream;
    struct path path;

    int r = json_parse(request->params, &params, err)
                ?: path_parse(json_get_string(params, "path"), NULL, &path, err);
    if (r < 0)
        return r;
    bool is_first_copy = json_get_bool(params, "first", false);
    if (is_first_copy && (r = fs_mkdirs(path.real, 0777, err)) < 0)
        return r;

    AUTO_FREE char *root = realpath(path.real, NULL);
    if (!root)
        return error_errno(err, "the workspace has no %s", path.real);
    struct side side = {root, json_get(params, "includes"),
                        json_get_bool(params, "inRepository", false),
                        .is_first_copy = is_first_copy, .git = run_git};
    if ((r = mcp_accept(request, &stream, err)) == 0)
        work(&side, stream);
    return r;
}

int folder_handle_scan(struct mcp_request *request, struct error *err)
{
    return serve(request, side_serve_scan, err);
}

int folder_handle_write(struct mcp_request *request, struct error *err)
{
    return serve(request, side_serve_write, err);
}

int folder_handle_work(struct mcp_request *request, struct error *err)
{
    AUTO_WORK struct work work = {"sync", request->params, .cause = 0};
    struct stream *stream;

    disk_await_room();
    checkpoints_begin_work(&work);
    int r = mcp_accept(request, &stream, err);
    if (r == 0)
        stream_discard(stream);
    return r;
}

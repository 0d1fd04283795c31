#include "agent/methods.h"

#include "agent/exec/process.h"
#include "agent/server.h"
#include "lib/mcp/rpc.h"

static int take_over(struct mcp_request *request, struct stream *server, struct error *err)
{
    struct stream *client;

    int r = mcp_accept(request, &client, err);
    if (r == 0)
        stream_relay(client, server);
    return r;
}

int git_streams_upload_pack(struct mcp_request *request, struct error *err)
{
    AUTO(job_abandon) struct job *job = NULL;
    AUTO_STREAM struct stream *git = NULL;
    char cwd[PATH_MAX];
    bool has_cwd = json_copy_string(json_member(request->params, "cwd"), cwd, sizeof(cwd));
    struct process_spec spec = {JOB_PRIVATE, .cwd = has_cwd ? cwd : NULL, .open_stdin = true,
                                .argv = (const char *const[]){"git", "upload-pack", ".", NULL}};

    return process_open(spec, &job, &git, err) ?: take_over(request, git, err);
}

int git_streams_remote(struct mcp_request *request, struct error *err)
{
    AUTO_STREAM struct stream *controller = NULL;

    int r = server_open_to_controller(&controller, err)
                ?: rpc_call_text(controller, request->method, request->params, NULL,
                                 &request->result, err);
    if (r < 0 || !slice_is(json_member(buf_slice(&request->result), "brokered"), "true"))
        return r;
    return take_over(request, controller, err);
}

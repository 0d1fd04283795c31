/* What the controller may ask of the agent, besides its tools. server.c has the table. */
#pragma once

#include "lib/mcp/mcp.h"

/*
 * berth/status: the part of workspace_status that only the inside of a workstation can know. With
 * `brief` it leaves out git, and so starts no process.
 */
int status_handle(struct mcp_request *request, struct error *err);

/* berth/exec and berth/logs: the agent's side of lib/protocol/attach.h. */
int streaming_handle_exec(struct mcp_request *request, struct error *err);
int streaming_handle_logs(struct mcp_request *request, struct error *err);

/*
 * berth/lease: the machine shuts down when this stream ends. It is for a sandbox that must not
 * outlive its controller, which cannot remove it once it has been killed.
 */
int lease_handle(struct mcp_request *request, struct error *err);

/* The methods of lib/protocol/spare.h. */
int spare_handle_prepare(struct mcp_request *request, struct error *err);
int spare_handle_take(struct mcp_request *request, struct error *err);

/*
 * berth/pause: stops all that runs in the workstation but init and the agent, for as long as lines
 * keep coming on this stream. If it is finished in good order, one line answers that the pause has
 * held. The second is for a new agent, whose predecessor may have died meanwhile.
 */
int pause_handle(struct mcp_request *request, struct error *err);
void pause_recover(void);

/*
 * The agent's end of a transfer (lib/archive/transfer.h). Both methods take the connection over,
 * and have `version`, `path` and perhaps `maxBytes`. berth/unpack may also have `name`, `allLinks`
 * and `keep`.
 */
int copy_handle_pack(struct mcp_request *request, struct error *err);
int copy_handle_unpack(struct mcp_request *request, struct error *err);

/* berth/output: answers {paths, many}, the files under /output not yet told, or that they are many.
 */
int fresh_handle(struct mcp_request *request, struct error *err);

/* Adds TOOL_FRESH_KEY to a tool's result if asked to, which mostly saves asking the above. */
void fresh_mark_result(struct mcp_request *request);

/* berth/dial {port, waitMs}: takes the stream over, and joins it to what listens on the port. */
int dial_handle(struct mcp_request *request, struct error *err);

/* berth/listening {port}: answers {listening}, without making a connection. */
int dial_handle_listening(struct mcp_request *request, struct error *err);

/* The agent's methods of lib/protocol/carry.h. */
int carry_handle_listen(struct mcp_request *request, struct error *err);
int carry_handle_dial(struct mcp_request *request, struct error *err);

/* berth/git/step {step, url, origin, host, branch, commit, format, cwd, remote, oids}: answers with
 * a RUN at its end. */
int git_steps_handle(struct mcp_request *request, struct error *err);

/* berth/git/upload-pack {cwd}: the controller fetches from a repository here. */
int git_streams_upload_pack(struct mcp_request *request, struct error *err);

/* berth/git/routes {origins, starts}: which addresses git is to bring to the controller. */
int git_routes_handle(struct mcp_request *request, struct error *err);

/* berth/git/remote and berth/git/lfs: a helper's request, passed on to the controller as it is. */
int git_streams_remote(struct mcp_request *request, struct error *err);

/* berth/folder/scan and berth/folder/write {path, includes, inRepository, first}: lib/folder/side.h
 */
int folder_handle_scan(struct mcp_request *request, struct error *err);
int folder_handle_write(struct mcp_request *request, struct error *err);

/* berth/folder/work: all that changes until its stream ends is one call, for an undo. */
int folder_handle_work(struct mcp_request *request, struct error *err);

/* berth/folder/step {path, step, part, commit, branch, number}: see agent/folder/steps.c. */
int folder_handle_step(struct mcp_request *request, struct error *err);

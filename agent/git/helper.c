#include "agent/git/helper.h"

#include "agent/client.h"
#include "lib/base/fs.h"
#include "lib/mcp/rpc.h"

#include <paths.h>
#include <signal.h>

#define COMMAND_MAX 256

void git_helper_offer(void)
{
    AUTO_FREE char *folder = fs_own_folder();

    if (!folder)
        return;
    AUTO_FREE char *path = xasprintf("%s:%s", getenv("PATH") ?: _PATH_STDPATH, folder);
    setenv("PATH", path, true);
}

/* Git has been told nothing yet, so its own helper can take our place. */
static int go_directly(const char *remote, const char *url, struct error *err)
{
    if (!skip_prefix(url, "https://") && !skip_prefix(url, "http://"))
        return error_set(
            err, EPERM,
            "%s is neither this workspace's repository nor a submodule that the "
            "remote names. Use an https address, or `git config --unset remote.%s.vcs`",
            url, remote);
    signal(SIGPIPE, SIG_DFL);
    execlp("git", "git", "remote-http", remote, url, (char *)NULL);
    return error_errno(err, "cannot run git");
}

static int answer_git(struct stream *broker, struct error *err)
{
    AUTO_STREAM struct stream *git = stream_from_stdio();
    AUTO_BUF struct buf command = BUF_LIMITED(COMMAND_MAX);
    int r = 0;

    while (r == 0 && stream_read_line(git, &command) > 0 && command.len) {
        if (slice_is(buf_slice(&command), "capabilities")) {
            r = stream_write(git, slice_of("connect\n\n"));
        } else if (slice_is(buf_slice(&command), "connect git-upload-pack")) {
            r = stream_write_line(broker, slice_of("fetch")) ?: stream_write(git, slice_of("\n"));
            r = r ?: stream_relay(git, broker);
            break;
        } else {
            return error_set(err, EPERM,
                             "this workstation holds no credentials, so git can only fetch here. "
                             "To push, use git_push");
        }
    }
    return r < 0 ? error_sys(err, r, "the connection to the Berth controller failed") : 0;
}

static int run_helper(const struct cli *cli, struct error *err)
{
    const char *remote = cli->operands[0], *url = cli->operands[1];
    AUTO_JSON cJSON *params = cJSON_CreateObject(), *answer = NULL;
    AUTO_STREAM struct stream *broker = NULL;

    json_set_string(params, "url", url);
    int r = client_connect(cli, &broker, err)
                ?: rpc_call(broker, "berth/git/remote", params, &answer, err);
    if (r < 0)
        return r;
    return json_get_bool(answer, "brokered", false) ? answer_git(broker, err)
                                                    : go_directly(remote, url, err);
}

const struct cli_verb git_helper_program = {
    .name = GIT_HELPER_NAME,
    .operands = "REMOTE URL",
    .summary = "Fetches through the Berth controller. Git runs this.",
    .example = "git fetch origin",
    .run = run_helper,
};

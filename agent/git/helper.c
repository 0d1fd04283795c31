#include "agent/git/helper.h"

#include "agent/client.h"
#include "agent/git/child.h"
#include "lib/base/fs.h"
#include "lib/mcp/rpc.h"

#include <paths.h>

#define COMMAND_MAX 256

/*
 * A rule of the user's configuration (routes.c) may have brought git here, by rewriting the
 * remote's address. That would show in `git remote -v`, and mislead gh and git-lfs. So the
 * repository gets a longer rule that leaves the address alone, and remote.NAME.vcs, which leads
 * here all the same.
 */
static const char adopt_script[] =
    "set -e; remote=$1 given=$2 brokered=$3 address=${3:-$2}\n"
    "[ \"$(git config --local \"remote.$remote.berth\")\" != \"$given $brokered\" ] || exit 0\n"
    "[ \"$(git config --local \"remote.$remote.url\")\" = \"$given\" ] || exit 0\n"
    "git config \"remote.$remote.vcs\" berth\n"
    "git config --replace-all \"url.$address.insteadOf\" \"$given\"\n"
    "lfs=lfs.${address%.git}.git/info/lfs\n"
    "if [ -n \"$brokered\" ]; then\n"
    "    git config lfs.customtransfer.berth.path berth-agent\n"
    "    git config lfs.customtransfer.berth.args git-lfs\n"
    "    git config \"$lfs.standalonetransferagent\" berth\n"
    "    git config \"$lfs.locksverify\" false\n"
    "else\n"
    "    git config --unset \"$lfs.standalonetransferagent\" || :\n"
    "fi\n"
    "git config \"remote.$remote.berth\" \"$given $brokered\"\n";

void git_helper_offer(void)
{
    AUTO_FREE char *folder = fs_own_folder();

    if (!folder)
        return;
    AUTO_FREE char *path = xasprintf("%s:%s", getenv("PATH") ?: _PATH_STDPATH, folder);
    setenv("PATH", path, true);
}

/* `address` is the controller's spelling, or "" if it is not brokered. A failure is tried again. */
static void adopt(const char *remote, const char *url, const char *address)
{
    AUTO_BUF struct buf unused = {0};

    child_run(CHILD_ARGS("/bin/sh", "-c", adopt_script, "sh", remote, url, address), &unused,
              IGNORE_ERROR);
}

/* Git has been told nothing yet, so its own helper can take our place. */
static int go_directly(const char *remote, const char *url, struct error *err)
{
    if (!skip_prefix(url, "https://") && !skip_prefix(url, "http://"))
        return error_set(err, EPERM,
                         "%s is neither this workspace's repository nor one in the owner's "
                         "BERTH_GIT_REPOS. Use an https address, or `git config --unset "
                         "remote.%s.vcs`",
                         url, remote);
    int r = child_run(CHILD_ARGS("git", "remote-http", remote, url), NULL, err);
    if (r <= 0)
        return r;
    return error_set(err, EIO,
                     "git went there by itself, without the owner's token; the owner can add the "
                     "repository to BERTH_GIT_REPOS");
}

static const char *purpose_of(struct slice command)
{
    if (slice_is(command, "connect git-upload-pack"))
        return "fetch";
    return slice_is(command, "connect git-receive-pack") ? "push" : NULL;
}

static int answer_git(struct stream *broker, struct error *err)
{
    AUTO_STREAM struct stream *git = stream_from_stdio();
    AUTO_BUF struct buf command = BUF_LIMITED(COMMAND_MAX);
    int r = 0;

    while (r == 0 && stream_read_line(git, &command) > 0 && command.len) {
        const char *purpose = purpose_of(buf_slice(&command));

        if (slice_is(buf_slice(&command), "capabilities")) {
            r = stream_write(git, slice_of("connect\n\n"));
        } else if (purpose) {
            r = stream_write_line(broker, slice_of(purpose)) ?: stream_write(git, slice_of("\n"));
            r = r ?: stream_relay(git, broker);
            break;
        } else {
            return error_set(err, ENOTSUP, "git can only fetch and push through the controller");
        }
    }
    return r < 0 ? error_sys(err, r, "the connection to the Berth controller failed") : 0;
}

static int run_helper(const struct cli *cli, struct error *err)
{
    const char *remote = cli->operands[0], *url = cli->operands[1];
    AUTO_JSON cJSON *params = JSON_OF({"url", json_string(url)}), *answer = NULL;
    AUTO_STREAM struct stream *broker = NULL;

    int r = client_connect(cli, &broker, err)
                ?: rpc_call(broker, "berth/git/remote", params, &answer, err);
    if (r < 0)
        return r;
    adopt(remote, url, json_get_string(answer, "address") ?: "");
    return json_get_bool(answer, "brokered", false) ? answer_git(broker, err)
                                                    : go_directly(remote, url, err);
}

const struct cli_verb git_helper_program = {
    .name = GIT_HELPER_NAME,
    .operands = "REMOTE URL",
    .summary = "Fetches and pushes through the Berth controller. Git runs this.",
    .example = "git fetch origin",
    .run = run_helper,
};

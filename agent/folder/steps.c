/*
 * What git does inside for a repository that came from the owner's folder. A step's input and
 * output are the stream, and its first line is "ok" with what it has to say, or else its complaint.
 */
#include "agent/methods.h"

#include "agent/exec/process.h"
#include "agent/files/path.h"
#include "agent/settings.h"
#include "lib/folder/side.h"

/* The scripts get their parameters as variables, so no name is ever read as shell. */
static const char *const parameters[] = {"part", "commit", "branch", "number"};

#define NEEDS_REPOSITORY                                                                           \
    "command -v git >/dev/null || { echo 'this workstation has no git; install it'; exit; }\n"     \
    "[ -e .git ] || { echo \"$PWD holds no repository any more\"; exit; }\n"

/* The owner's decrypted files stay out, which must not be committed as their deletion. */
#define DEFINES_EXCUSE_DECRYPTED                                                                   \
    "excuse_decrypted() {\n"                                                                       \
    "    git grep -ohE 'filter=[-_[:alnum:]]*(" SIDE_ENCRYPTING_FILTERS ")[-_[:alnum:]]*' \\\n"    \
    "        -- ':(glob)**/.gitattributes' | sort -u | while read -r filter; do\n"                 \
    "        git ls-files -z --deleted \":(attr:$filter)\" |\n"                                    \
    "            git update-index --skip-worktree -z --stdin\n"                                    \
    "    done\n"                                                                                   \
    "}\n"

/* The files and .git are there. `part` is the subfolder that was copied, if not all was. */
static const char settle_script[] = NEEDS_REPOSITORY DEFINES_EXCUSE_DECRYPTED
    "git config user.name >/dev/null || git config user.name \"$name\"\n"
    "git config user.email >/dev/null || git config user.email \"$email\"\n"
    "[ -z \"$part\" ] || git ls-files -z --deleted -- \":(exclude,literal)$part\" |\n"
    "    GIT_LFS_SKIP_SMUDGE=1 git checkout-index --index --quiet -z --stdin\n"
    "[ ! -f .gitmodules ] || git ls-files --stage | grep ^160000 | cut -f2 |\n"
    "    git checkout-index --quiet --stdin\n"
    "excuse_decrypted\n"
    "note=\n"
    "if git grep -q filter=lfs -- ':(glob)**/.gitattributes' &&\n"
    "    ! git lfs install --local --skip-repo >/dev/null; then\n"
    "    note='The image has no git-lfs, so git inside shows the LFS files as changed.'\n"
    "fi\n"
    "git config lfs.skipDownloadErrors true\n"
    "git update-index -q --unmerged --refresh >/dev/null\n"
    "echo \"ok $note\"\n";

/* Reads commits that the owner has. Says what HEAD is, and sends what lies between. */
static const char pack_script[] = NEEDS_REPOSITORY
    "known=$(git cat-file --batch-check='^%(objectname)' | grep '^^')\n"
    "head=$(git rev-parse --quiet --verify HEAD) || { echo 'ok '; exit; }\n"
    "echo \"ok $head\"\n"
    "printf '%s\\n' $head $known | git pack-objects --quiet --revs --stdout --delta-base-offset\n";

/* Reads a pack. The branch follows the owner's if that loses nothing, staged changes included. */
static const char receive_script[] = NEEDS_REPOSITORY DEFINES_EXCUSE_DECRYPTED
    "why=$(git index-pack --stdin 2>&1 && git rev-list --quiet --objects $commit --not --all 2>&1 "
    "&&\n"
    "    git update-ref refs/remotes/folder/HEAD $commit 2>&1) || { echo $why; exit; }\n"
    "head=$(git rev-parse --quiet --verify HEAD)\n"
    "[ \"$(git symbolic-ref --quiet HEAD)\" = \"$branch\" ] && [ ! -e .git/MERGE_HEAD ] &&\n"
    "    [ ! -e .git/rebase-merge ] && [ ! -e .git/rebase-apply ] &&\n"
    "    { [ -z \"$head\" ] || git merge-base --is-ancestor $head $commit; } &&\n"
    "    git read-tree -m -i ${head:-$(git mktree </dev/null)} $commit &&\n"
    "    git update-ref -m 'berth sync' HEAD $commit \"$head\" || { echo 'ok '; exit; }\n"
    "excuse_decrypted\n"
    "git update-index -q --refresh >/dev/null\n"
    "echo 'ok followed'\n";

/* Keeps the number of the base that these files go with, and says it. This one needs no git. */
static const char base_script[] =
    "file=" SIDE_BASE_FILE "\n"
    "[ -e $file ] || [ ! -d .git ] || file=.git/$file\n"
    "[ -z \"$number\" ] || echo $number >$file || { echo \"cannot write $file\"; exit; }\n"
    "[ ! -f $file ] || read -r number <$file\n"
    "echo \"ok $number\"\n";

static const char *script_named(const char *name)
{
    static const char *const steps[][2] = {{"settle", settle_script},
                                           {"pack", pack_script},
                                           {"receive", receive_script},
                                           {"base", base_script}};

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        if (streq(name, steps[i][0]))
            return steps[i][1];
    return NULL;
}

int folder_handle_step(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL,
                    *env = JSON_OF({"name", json_string(settings.git_author_name)},
                                   {"email", json_string(settings.git_author_email)});
    AUTO(job_abandon) struct job *job = NULL;
    AUTO_STREAM struct stream *script = NULL;
    struct stream *client;
    struct path path;

    int r = json_parse(request->params, &params, err)
                ?: path_parse(json_get_string(params, "path"), NULL, &path, err);
    if (r < 0)
        return r;
    struct process_spec spec = {JOB_PRIVATE,
                                .script = script_named(json_get_string(params, "step")),
                                .cwd = path.real, .env = env, .open_stdin = true};
    if (!spec.script)
        return mcp_fail(request, MCP_METHOD_NOT_FOUND, err, "there is no such step");
    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
        json_set_string(env, parameters[i], json_get_string(params, parameters[i]) ?: "");

    r = process_open(spec, &job, &script, err) ?: mcp_accept(request, &client, err);
    if (r == 0)
        stream_relay(client, script);
    return r;
}

/*
 * A file of git configuration that sends the owner's listed repositories to our helper. The user's
 * own configuration includes it. Where the owner lists none there is no file, and git is untouched.
 */
#include "agent/exec/process.h"
#include "agent/methods.h"
#include "lib/base/fs.h"

#include <fcntl.h>

#define FOLDER ".local/state/berth"
#define ROUTES_FILE FOLDER "/gitconfig"
#define INCLUSION "\n[include]\n\tpath = ~/" ROUTES_FILE "\n"
#define CONFIG_MAX (1 * MIB)
#define SCRIPT_TIMEOUT_MS (10 * 1000)

/* Git asks this for a password where it went by itself. It has only advice. */
#define ADVISER                                                                                    \
    "!f() { [ $1 != get ] || echo 'berth: git went there by itself, without the token. The owner " \
    "can add the repository to BERTH_GIT_REPOS; if it is there, put berth:: before its address.' " \
    ">&2; }; f"

/* Git-lfs follows the rewriting too, for a remote that our helper has not yet met. */
static const char common_part[] = "[protocol \"berth\"]\n"
                                  "\tallow = always\n"
                                  "[lfs \"customtransfer.berth\"]\n"
                                  "\tpath = berth-agent\n"
                                  "\targs = git-lfs\n"
                                  "[lfs \"berth::any\"]\n"
                                  "\tstandalonetransferagent = berth\n"
                                  "\tlocksverify = false\n";

/* What the helper would do at the next fetch, so that origin's address never looks rewritten. */
static const char keep_origin_script[] =
    "[ \"$(git config --local remote.origin.vcs)\" = berth ] && url=$(git config "
    "remote.origin.url) "
    "&& git config --replace-all \"url.$url.insteadOf\" \"$url\"\n";

static bool fits_quotes(const char *text)
{
    return text && !strpbrk(text, "\"\\\n");
}

static void print_routes(const cJSON *params, struct buf *text)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(params, "starts"))
        if (fits_quotes(json_as_string(each)))
            buf_printf(text, "[url \"berth::%s\"]\n\tinsteadOf = \"%s\"\n", each->valuestring,
                       each->valuestring);
    cJSON_ArrayForEach(each, json_get(params, "origins"))
        if (fits_quotes(json_as_string(each)))
            buf_printf(text, "[credential \"%s\"]\n\thelper = \"%s\"\n", each->valuestring,
                       ADVISER);
    if (text->len)
        buf_puts(text, common_part);
}

/* Appended, since the file may be a link into the user's dotfiles, and git may not be installed. */
static int include_routes(const char *home, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/.gitconfig", home);
    AUTO_BUF struct buf config = BUF_LIMITED(CONFIG_MAX);

    int r = fs_read_optional(path, &config, err);
    if (r < 0 || slice_contains(buf_slice(&config), ROUTES_FILE))
        return r;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    r = fd < 0 ? error_code(errno) : fd_write_all(fd, slice_of(INCLUSION));
    return r < 0 ? error_sys(err, r, "cannot add to %s", path) : 0;
}

static void keep_origin(void)
{
    AUTO(job_abandon) struct job *job = NULL;

    process_run(&(struct process_spec){JOB_PRIVATE, .script = keep_origin_script,
                                       .timeout_ms = SCRIPT_TIMEOUT_MS},
                &job, IGNORE_ERROR);
}

int git_routes_handle(struct mcp_request *request, struct error *err)
{
    const char *home = getenv("HOME") ?: "";
    AUTO_FREE char *folder = xasprintf("%s/" FOLDER, home);
    AUTO_FREE char *path = xasprintf("%s/" ROUTES_FILE, home);
    AUTO_BUF struct buf text = BUF_LIMITED(CONFIG_MAX), before = BUF_LIMITED(CONFIG_MAX);
    AUTO_JSON cJSON *params = NULL;

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    print_routes(params, &text);
    if (!text.len) {
        unlink(path);
        return 0;
    }
    r = buf_check(&text, "the list of repositories", err) ?: include_routes(home, err);
    if (r < 0 || (fs_read_optional(path, &before, err) == 0 &&
                  slice_equal(buf_slice(&before), buf_slice(&text))))
        return r;
    r = fs_mkdirs(folder, 0700, err) ?: fs_replace(path, buf_slice(&text), 0644, err);
    keep_origin();
    return r;
}

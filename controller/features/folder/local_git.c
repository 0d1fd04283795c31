#include "controller/features/folder/local_git.h"

#include "lib/base/fs.h"
#include "lib/base/output.h"
#include "lib/base/utf8.h"

#include <sys/mman.h>

#define ERRORS_MAX (64 * KIB)
#define COMPLAINT_MAX 800

/* Git sets zlib up for each object, and glibc would give that memory back to the kernel each time.
 */
#define KEEP_FREED_MEMORY "MALLOC_TRIM_THRESHOLD_=4194304"

static const char *const fixed_arguments[] = {"git",
                                              "--no-pager",
                                              "--no-replace-objects",
                                              "-c",
                                              "core.hooksPath=/dev/null",
                                              "-c",
                                              "core.fsmonitor=",
                                              "-c",
                                              "core.fsync=committed",
                                              NULL};

static const char *const fixed_variables[] = {
    "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", NULL};

static void add_all(struct buf *list, const char *const *words)
{
    while (*words)
        buf_add_string(list, slice_of(*words++));
}

/* Git's other variables, as a hook that runs Berth has them, would point it somewhere else. */
static bool is_passed_on(const struct local_git *git, const char *variable)
{
    if (git->own)
        return skip_prefix(variable, "PATH=");
    if (!skip_prefix(variable, "GIT_"))
        return !skip_prefix(variable, "LC_ALL=");
    return skip_prefix(variable, "GIT_CONFIG_GLOBAL=") ||
           skip_prefix(variable, "GIT_CONFIG_SYSTEM=") ||
           skip_prefix(variable, "GIT_CONFIG_NOSYSTEM=");
}

static char **make_environment(const struct local_git *git)
{
    AUTO_BUF struct buf list = {0};

    add_all(&list, fixed_variables);
    for (char **variable = environ; *variable; variable++)
        if (is_passed_on(git, *variable))
            buf_add_string(&list, slice_of(*variable));
    if (git->own) {
        add_all(&list, WORDS("HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"));
        add_all(&list, WORDS(KEEP_FREED_MEMORY));
        buf_printf(&list, "GIT_DIR=%s%c", git->own, '\0');
    }
    if (git->quarantine) {
        add_all(&list, WORDS("GIT_ALLOC_LIMIT=2g")); /* a small pack can claim a huge object */
        buf_printf(&list, "GIT_OBJECT_DIRECTORY=%s%c", git->quarantine, '\0');
    }
    return buf_to_vector(&list);
}

static int start(struct local_git *git, int in, struct error *err)
{
    AUTO_CLOSE int theirs = stream_pair(&git->talk);
    AUTO_FREE char **environment = make_environment(git);
    AUTO_BUF struct buf words = {0};

    git->errors = memfd_create("git", MFD_CLOEXEC);
    if (theirs < 0 || git->errors < 0)
        return error_errno(err, "cannot run git");
    add_all(&words, fixed_arguments);
    add_all(&words, git->arguments);

    AUTO_FREE char **argv = buf_to_vector(&words);
    struct process_spec spec = {(const char *const *)argv,
                                (const char *const *)environment,
                                git->folder ?: "/",
                                {in ?: theirs, git->out ?: theirs, git->errors}};
    int r = process_start(&spec, &git->process, err);
    if (r == -ENOENT && access(spec.cwd, F_OK) == 0)
        return error_set(err, ENOPKG, "copying a folder takes git 2.32 or later; install it");
    return r;
}

int local_git_start(struct local_git *git, struct error *err)
{
    return start(git, 0, err);
}

static int wait_for_exit(struct local_git *git, struct error *err)
{
    stream_finish(git->talk);
    int r = stream_read_all(git->talk, &git->output);

    /* That is what a socket says when git ends with input unread. */
    if (r == 0 || r == -ECONNRESET)
        r = process_wait(&git->process);
    if (r < 0)
        return buf_check(&git->output, "git's output", err)
                   ?: error_sys(err, r, "git did not finish");
    git->exit_code = r;
    return 0;
}

static int check_exit(struct local_git *git, struct error *err)
{
    AUTO_BUF struct buf errors = BUF_LIMITED(ERRORS_MAX);

    if (git->exit_code == 0)
        return 0;
    lseek(git->errors, 0, SEEK_SET);
    fd_read_all(git->errors, &errors);
    utf8_mask_controls(errors.data, errors.len, "\n\t");

    struct slice complaint = slice_trim(output_tail(buf_slice(&errors), COMPLAINT_MAX));
    return error_set(err, EIO, "git failed: %.*s", (int)complaint.len, complaint.data);
}

int local_git_finish(struct local_git *git, struct error *err)
{
    return wait_for_exit(git, err) ?: check_exit(git, err);
}

int local_git_try(struct local_git *git, struct error *err)
{
    AUTO_CLOSE int input = git->input.len ? fd_holding(git->input) : -1;

    if (git->input.len && input < 0)
        return error_sys(err, input, "cannot run git");
    return start(git, git->input.len ? input : git->in, err) ?: wait_for_exit(git, err);
}

int local_git_run(struct local_git *git, struct error *err)
{
    return local_git_try(git, err) ?: check_exit(git, err);
}

const char *local_git_line(struct local_git *git)
{
    if (slice_ends_with(buf_slice(&git->output), "\n"))
        buf_truncate(&git->output, git->output.len - 1);
    return buf_string(&git->output) ?: "";
}

bool local_git_is_id(struct slice text)
{
    return (text.len == 40 || text.len == 64) && slice_span(text, "0123456789abcdef") == text.len;
}

void local_git_free(struct local_git *git)
{
    process_kill(&git->process);
    stream_close(TAKE_PTR(git->talk));
    buf_free(&git->output);
    if (git->errors > 0)
        fd_close(&git->errors);
}

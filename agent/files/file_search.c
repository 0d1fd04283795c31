/* Ripgrep does the searching. It is silent about links, so a walk beside it finds those. */
#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/files/files.h"
#include "agent/files/search_results.h"
#include "agent/files/text.h"
#include "agent/files/walk.h"
#include "agent/settings.h"
#include "lib/base/charset.h"
#include "lib/base/fs.h"

#include <strings.h>

#define RESULTS_DEFAULT 100
#define RESULTS_MAX 5000
#define CONTEXT_MAX 20
#define COMPLAINT_BYTES_MAX 600
#define RIPGREP_TROUBLE 2

/* Ripgrep knows charsets by their names on the web. */
static const char *web_name(const char *charset)
{
    static const char *const names[][2] = {
        {"CP874", "windows-874"}, {"CP932", "shift_jis"}, {"CP936", "gbk"},
        {"CP949", "euc-kr"},      {"UHC", "euc-kr"},      {"CP950", "big5"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcasecmp(charset, names[i][0]) == 0)
            return names[i][1];
    return charset;
}

static int start_ripgrep(const struct call *call, const struct search *search, bool is_folder,
                         struct job **job, struct stream **output, struct error *err)
{
    const char *query = arg_string(call, "query");
    bool regex = arg_bool(call, "regex");
    bool multiline = strchr(query, '\n') || (regex && strstr(query, "\\n"));
    AUTO_FREE char *context = xasprintf("--context=%d", (int)search->context);
    AUTO_FREE char *encoding = xasprintf("--encoding=%s", web_name(search->charset ?: "auto"));
    AUTO_FREE char *pattern = xasprintf("--regexp=%s", query);
    const char *argv[] = {
        "rg",
        "--json",
        "--no-config",
        "--hidden",
        "--glob=!.git",
        "--no-ignore-dot",
        "--no-ignore-global",
        "--ignore-file=/proc/self/fd/3",
        arg_bool(call, "include_ignored") ? "--no-ignore" : "--no-require-git",
        regex ? "--crlf" : "--fixed-strings",
        arg_bool(call, "ignore_case") ? "--ignore-case" : "--case-sensitive",
        multiline ? "--multiline" : "--no-multiline",
        context,
        encoding,
        pattern,
        is_folder ? "./" : search->root->real,
        NULL,
    };
    AUTO_BUF struct buf glob_rules = {0};

    /* Ripgrep's own --glob would overrule .gitignore, where a further file of rules ranks below it.
     */
    pattern_glob_to_rules(search->glob, &glob_rules);
    AUTO_CLOSE int rules = fd_holding(buf_slice(&glob_rules));
    struct process_spec spec = {
        .kind = JOB_PRIVATE,
        .argv = argv,
        .cwd = is_folder ? search->root->real : "/",
        .fds = {[3] = rules},
    };

    int r =
        rules < 0 ? error_sys(err, rules, "cannot search") : process_open(spec, job, output, err);
    if (r == -ENOPKG)
        return error_set(err, r,
                         "this image has no ripgrep (rg); install it, or run grep with "
                         "workspace_exec");
    return r;
}

/* Ripgrep ends with a summary unless it could not begin. Unreadable files only make it warn. */
static int check_outcome(struct call *call, const struct search *search, struct job *job,
                         struct error *err)
{
    AUTO_BUF struct buf complaint = {0};

    if (job->exit_code < RIPGREP_TROUBLE)
        return 0;
    report_stream(job, JOB_STDERR, COMPLAINT_BYTES_MAX, &complaint);
    struct slice words = slice_trim(buf_slice(&complaint));
    if (!search->began || job->exit_code != RIPGREP_TROUBLE)
        return error_set(err, EINVAL, "the search failed with status %d: %.*s", job->exit_code,
                         (int)words.len, words.data);
    if (!slice_contains(words, "No files were searched"))
        json_set_text(call->result, "warning", words);
    return 0;
}

static void find_links(void *argument)
{
    struct walk *walk = argument;

    if (fiber_offload(walk_run, walk, IGNORE_ERROR) < 0)
        walk->cut = "it could not be read";
}

static int search_and_walk(struct call *call, struct search *search, struct walk *walk,
                           bool is_folder, struct error *err)
{
    AUTO(job_abandon) struct job *job = NULL;
    AUTO_GROUP struct fiber_group walking = {0};
    AUTO_STREAM struct stream *output = NULL;

    int r = start_ripgrep(call, search, is_folder, &job, &output, err);
    if (r < 0)
        return r;
    if (is_folder)
        fiber_start(&walking, find_links, walk);

    SCOPED_TIMEOUT(tool_wait_ms(call->request, FILES_SEARCH_MS));
    r = search_read(search, output);
    if (r == 0 && !search->cut)
        r = job_await(job) ?: fiber_group_wait(&walking, 0);
    if (r == -ETIMEDOUT)
        search->cut = "it took too long; narrow path or glob";
    else if (r < 0)
        return error_sys(err, r, "cannot search");
    return search->cut ? 0 : check_outcome(call, search, job, err);
}

static void report(struct call *call, struct search *search, struct walk *walk, bool is_folder)
{
    cJSON *result = call->result;
    bool none = !search->matches->child && !search->cut;

    files_sort_by_path(search->matches);
    json_set_bool(result, "truncated", search->cut);
    if (search->cut)
        json_set_string(result, "hint", search->cut);
    walk_report_links(walk, result);
    if (walk->cut && !search->cut)
        report_add_note(result, "Not every folder was checked for links, which are not followed.");
    if (search->binaries) {
        json_set(result, "binaryFiles", TAKE_PTR(search->binaries));
        report_add_note(result,
                        "The search of a binary file stops at a NUL, unless it is the path.");
    }
    if (none && is_folder)
        report_add_note(result, "Binary files were not searched%s.",
                        walk->include_ignored ? "" : ", nor ignored ones (see include_ignored)");
    if (search->met_other_bytes)
        report_add_note(result, "\\xNN is a byte that is not UTF-8 text; pass the file's charset.");
    else if (none && !search->charset && !text_is_ascii(slice_of(arg_string(call, "query"))))
        report_add_note(result, "To find this in files that are not Unicode, pass their charset.");
}

static int check_arguments(const struct call *call, struct path *root, bool *is_folder,
                           struct error *err)
{
    struct stat st = {0};

    int r = path_parse(arg_string(call, "path"), NULL, root, err) ?: path_stat(root, &st, err);
    if (r < 0)
        return r;
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is a %s, which cannot be searched", root->shown,
                         path_type_name(st.st_mode));
    if (!*arg_string(call, "query"))
        return error_set(err, EINVAL, "query is empty; to find files by name, use file_list");
    *is_folder = S_ISDIR(st.st_mode);
    return 0;
}

static int run(struct call *call, struct error *err)
{
    CLEANUP(pattern_glob_release) struct pattern_glob glob = {0};
    int64_t results = arg_int(call, "max_results", RESULTS_DEFAULT);
    struct path root;
    bool is_folder = false;

    CLEANUP(search_release)
    struct search search = {
        .root = &root,
        .glob = &glob,
        .charset = arg_string(call, "charset"),
        .context = arg_int(call, "context", 0),
        .results_left = results,
        .bytes_left = settings.max_output_bytes * MAX(results, RESULTS_DEFAULT) / RESULTS_DEFAULT,
        .matches = cJSON_AddArrayToObject(call->result, "matches"),
    };
    CLEANUP(walk_release)
    struct walk walk = {
        .root = &root,
        .glob = &glob,
        .include_hidden = true,
        .include_ignored = arg_bool(call, "include_ignored"),
        .depth = INT64_MAX,
        .deadline = INT64_MAX,
    };

    int r = check_arguments(call, &root, &is_folder, err)
                ?: pattern_glob_parse(arg_string(call, "glob"), &glob, err);
    if (r == 0 && search.charset)
        r = charset_find(search.charset, &search.charset, err);
    r = r ?: search_and_walk(call, &search, &walk, is_folder, err);
    if (r == 0)
        report(call, &search, &walk, is_folder);
    return r;
}

const struct tool file_search_tool = {
    .name = "file_search",
    .group = "files",
    .description = "Find lines in files. Skips binary files and what .gitignore leaves out.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID,
                     {"query", PARAM_STRING, "Literal text, unless regex.", .required = true},
                     {"regex", .type = PARAM_BOOL}, {"path", .type = PARAM_STRING}, PARAM_GLOB,
                     {"ignore_case", .type = PARAM_BOOL}, {"include_ignored", .type = PARAM_BOOL},
                     {"context", PARAM_INT, "Lines around each match.", .max = CONTEXT_MAX},
                     {"max_results", PARAM_INT, .min = 1, .max = RESULTS_MAX}, PARAM_CHARSET),
    .run = run,
};

#include "agent/files/change.h"
#include "agent/files/edit.h"
#include "agent/files/files.h"
#include "agent/files/text.h"
#include "agent/settings.h"

static void report(struct call *call, const struct edit *edit, const struct text *before,
                   struct slice after)
{
    AUTO_BUF struct buf diff = {0}, shown = {0};

    files_report_encoding(call, before->encoding);
    if (edit_in_long_line(edit, before->chars, after))
        json_set_int(call->result, "offset", (int64_t)edit->offsets[0]);
    if (!edit_diff(edit, before->chars, after, &diff))
        json_set_bool(call->result, "diffTruncated", true);
    text_escape(buf_slice(&diff), before->encoding.kind, &shown);
    json_set_text(call->result, "diff", buf_slice(&shown));
}

static int edit_text(struct edit *edit, const struct text *text, struct buf *out, struct error *err)
{
    edit->unknown_charset = text->encoding.kind == TEXT_UNKNOWN;
    int r = text_check_change(text->encoding, edit->old_text, err)
                ?: text_check_change(text->encoding, edit->new_text, err);
    r = r ?: edit_apply(edit, text->chars, out, err);
    if (r == -ESRCH && edit->unknown_charset)
        return error_wrap(err, r,
                          "it is not UTF-8, and what reads as \\xNN matches only with its charset");
    return r;
}

static int edit_snapshot(struct call *call, const struct path *path, const struct snapshot *file,
                         struct error *err)
{
    /* As UTF-8, a file's text can be up to three times its size. */
    AUTO_BUF struct buf edited = BUF_LIMITED(3 * (size_t)settings.max_file_bytes);
    AUTO_BUF struct buf bytes = BUF_LIMITED((size_t)settings.max_file_bytes);
    AUTO_TEXT struct text text = {0};
    struct edit edit = {.old_text = arg_bytes(call, "old_text"),
                        .new_text = arg_bytes(call, "new_text"),
                        .replace_all = arg_bool(call, "replace_all")};

    int r = text_decode(buf_slice(&file->bytes), arg_string(call, "charset"), &text, err)
                ?: edit_text(&edit, &text, &edited, err);
    r = r ?: text_encode(buf_slice(&edited), text.encoding, &bytes, err);
    if (r < 0)
        return error_wrap(err, r, "%s was not changed", path->shown);

    struct change change = {path, file, &(struct version){.exists = true, .bytes = bytes}};
    r = slice_equal(buf_slice(&bytes), buf_slice(&file->bytes)) ? 0
                                                                : change_commit(&change, 1, err);
    if (r < 0)
        return r;
    json_set_string(call->result, "path", path->shown);
    json_set_int(call->result, "replacements", (int64_t)edit.replacements);
    files_report_hash(call, buf_slice(&bytes));
    report(call, &edit, &text, buf_slice(&edited));
    return 0;
}

static int edit_file(void *argument, struct error *err)
{
    struct call *call = argument;
    AUTO_SNAPSHOT struct snapshot file = {0};
    struct path path;

    int r = path_parse(arg_string(call, "path"), NULL, &path, err)
                ?: snapshot_take(&path, 0, &file, err);
    r = r ?: snapshot_expect(&file, &path, arg_string(call, "expected_sha256"), err);
    return r ?: edit_snapshot(call, &path, &file, err);
}

static int run(struct call *call, struct error *err)
{
    return files_offload_change(edit_file, call, err);
}

const struct tool file_edit_tool = {
    .name = "file_edit",
    .group = "files",
    .description =
        "Replace exact text in a file and get the diff. old_text must occur once, unless "
        "replace_all. Line endings, encoding and all other bytes are kept.",
    .hints = TOOL_DESTRUCTIVE,
    .params = PARAMS(PARAM_WORKSPACE_ID, PARAM_FILE_PATH,
                     {"old_text", .type = PARAM_BYTES, .required = true},
                     {"new_text", .type = PARAM_BYTES, .required = true},
                     {"replace_all", .type = PARAM_BOOL}, PARAM_CHARSET, PARAM_EXPECTED_SHA256),
    .run = run,
};

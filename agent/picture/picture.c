#include "agent/picture/picture.h"

#include "agent/exec/process.h"
#include "agent/picture/format.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"

#include <inttypes.h>

/* Claude Desktop takes a result of 1 MB. This much, as base64, leaves room for the text. */
#define REPLY_PICTURE_BYTES_MAX ((size_t)700 * 1000)
#define FIGURE_BYTES_MIN ((size_t)16 * 1000)
#define FIGURES_MAX (REPLY_PICTURE_BYTES_MAX / FIGURE_BYTES_MIN)
#define SCALE_TIMEOUT_MS 40000

static int check_end(const struct job *job, struct error *err)
{
    if (job->cause == JOB_OUT_OF_MEMORY)
        return error_set(err, ENOMEM, "its pixels do not fit in the workstation's memory");
    if (job->cause == JOB_TIMED_OUT)
        return error_set(err, ETIMEDOUT, "it takes too long to read");
    if (job->exit_code)
        return error_set(err, EIO, "berth-picture ended with status %d", job->exit_code);
    return 0;
}

/* One at a time, since each may take four bytes of memory for every pixel. */
static int run_program(struct slice picture, size_t bytes_max, struct buf *out, struct error *err)
{
    static struct fiber_lock running;

    int r = fiber_lock(&running);
    if (r < 0)
        return error_sys(err, r, "it was not looked at");
    AUTO(fiber_unlock) UNUSED struct fiber_lock *held = &running;

    AUTO_FREE char *folder = fs_own_folder();
    if (!folder)
        return error_errno(err, "cannot find the agent's own folder");

    AUTO_FREE char *program = xasprintf("%s/berth-picture", folder);
    AUTO_FREE char *limit = xasprintf("%zu", bytes_max);
    AUTO(job_abandon) struct job *job = NULL;
    struct process_spec spec = {.kind = JOB_PRIVATE,
                                .argv = (const char *const[]){program, limit, NULL},
                                .envp = (char *const[]){NULL},
                                .cwd = "/",
                                .timeout_ms = SCALE_TIMEOUT_MS,
                                .input = picture};
    return process_capture(&spec, &job, out, err) ?: check_end(job, err);
}

/* The caller frees *facts, also on failure. */
static int add_fitted(struct call *call, struct slice picture, size_t bytes_max, cJSON **facts,
                      struct error *err)
{
    AUTO_BUF struct buf output = {0};
    struct slice line = SLICE_NONE;

    int r = run_program(picture, bytes_max, &output, err);
    struct slice shown = buf_slice(&output);
    slice_split(&shown, '\n', &line);
    if (r < 0 || (r = json_parse(line, facts, err)) < 0)
        return r;
    if (!picture_mime_type(shown))
        return error_set(err, EBADMSG, "%s",
                         json_get_string(*facts, "error") ?: "berth-picture gave none");
    call_add_image(call, picture_mime_type(shown), shown);
    return 0;
}

int picture_show(struct call *call, struct slice bytes, struct error *err)
{
    AUTO_JSON cJSON *facts = NULL;
    const cJSON *fact;

    int r = add_fitted(call, bytes, REPLY_PICTURE_BYTES_MAX, &facts, err);
    if (r < 0)
        return error_set(err, r,
                         "the picture cannot be shown: %s; make it again, or pass "
                         "encoding=\"base64\" for its bytes",
                         err->message);
    json_set_string(call->result, "mimeType", picture_mime_type(bytes));
    cJSON_ArrayForEach(fact, facts)
        json_set(call->result, fact->string, cJSON_Duplicate(fact, false));
    return 0;
}

static void show_figure(struct call *call, struct slice figure, size_t number, size_t bytes_max,
                        struct buf *notes)
{
    AUTO_JSON cJSON *facts = NULL;
    struct error err;

    if (add_fitted(call, figure, bytes_max, &facts, &err) < 0)
        buf_printf(notes, "Figure %zu cannot be shown: %s.\n", number, err.message);
    else if (json_get(facts, "shownWidth"))
        buf_printf(notes,
                   "Figure %zu has %" PRId64 "x%" PRId64 " pixels, and is shown at %" PRId64
                   "x%" PRId64 ".\n",
                   number, json_get_int(facts, "width", 0), json_get_int(facts, "height", 0),
                   json_get_int(facts, "shownWidth", 0), json_get_int(facts, "shownHeight", 0));
}

/* All that it needs, if all figures fit together; else a part in proportion to its size. */
static size_t share_of(size_t len, size_t total, size_t count)
{
    if (total <= REPLY_PICTURE_BYTES_MAX)
        return len + (REPLY_PICTURE_BYTES_MAX - total) / MAX(count, 1);
    return FIGURE_BYTES_MIN + (REPLY_PICTURE_BYTES_MAX - count * FIGURE_BYTES_MIN) * len / total;
}

void picture_show_figures(struct call *call, const struct buf *figures, size_t count,
                          struct buf *notes)
{
    size_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += figures[i].len;
    for (size_t i = 0; i < count; i++)
        show_figure(call, buf_slice(&figures[i]), i + 1, share_of(figures[i].len, total, count),
                    notes);
}

static const char *data_of_picture(const cJSON *block)
{
    return streq(json_get_string(block, "type"), "image") ? json_get_string(block, "data") ?: ""
                                                          : NULL;
}

int picture_handle_content(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();
    struct call call = {.blocks = cJSON_AddArrayToObject(result, "content")};
    AUTO_BUF struct buf notes = {0}, bytes = {0};
    size_t count = 0, total = 0, number = 0;
    const cJSON *block;

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    cJSON_ArrayForEach(block, json_get(params, "content")) {
        buf_clear(&bytes);
        if (data_of_picture(block) && count++ < FIGURES_MAX)
            base64_decode_append(&bytes, slice_of(data_of_picture(block)));
        total += bytes.len;
    }
    cJSON_ArrayForEach(block, json_get(params, "content")) {
        buf_clear(&bytes);
        if (!data_of_picture(block)) {
            cJSON_AddItemToArray(call.blocks, cJSON_Duplicate(block, true));
        } else if (++number <= FIGURES_MAX) {
            base64_decode_append(&bytes, slice_of(data_of_picture(block)));
            show_figure(&call, buf_slice(&bytes), number,
                        share_of(bytes.len, total, MIN(count, FIGURES_MAX)), &notes);
        }
    }
    if (count > FIGURES_MAX)
        buf_printf(&notes, "%zu more did not fit.", count - FIGURES_MAX);
    if (notes.len)
        call_add_text(&call, slice_trim(buf_slice(&notes)));
    json_print(&request->result, result);
    return 0;
}

#include "agent/methods.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/files/path.h"
#include "agent/system/disk.h"
#include "lib/archive/transfer.h"
#include "lib/json/filename.h"

static int parse_request(struct mcp_request *request, cJSON **params, struct path *path,
                         struct error *err)
{
    int r = json_parse(request->params, params, err);

    if (r == 0 && json_get_int(*params, "version", 0) != TRANSFER_VERSION)
        return error_set(err, EPROTONOSUPPORT,
                         "this workstation copies files by another protocol; recreate its runtime");
    return r ?: path_parse(json_get_string(*params, "path"), NULL, path, err);
}

/* Once the stream is accepted, a failure travels on it, so these have nothing more to report. */

int copy_handle_pack(struct mcp_request *request, struct error *err)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_JSON cJSON *params = NULL;
    struct stream *stream = NULL;
    struct path path;
    struct stat st;

    int r = parse_request(request, &params, &path, err) ?: path_stat(&path, &st, err);
    r = r ?: mcp_accept(request, &stream, err);
    if (r < 0)
        return r;

    struct transfer_source source = {path.real, .max_bytes = json_get_int(params, "maxBytes", 0)};
    transfer_send(stream, &source, &report, err);
    return 0;
}

int copy_handle_unpack(struct mcp_request *request, struct error *err)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_JSON cJSON *params = NULL;
    AUTO_BUF struct buf name = {0};
    struct stream *stream = NULL;
    struct path path;

    int r = parse_request(request, &params, &path, err) ?: mcp_accept(request, &stream, err);
    if (r < 0)
        return r;

    bool into = slice_ends_with(slice_of(json_get_string(params, "path")), "/");
    AUTO_FREE char *where = xasprintf("%s%s", path.real, into ? "/" : "");
    filename_unescape(&name, slice_of(json_get_string(params, "name")));
    AUTO_FREE char *item = transfer_item_name(buf_string(&name));
    struct transfer_target target = {where,
                                     item,
                                     json_get_bool(params, "keep", false) ? TRANSFER_KEEP
                                                                          : TRANSFER_REPLACE,
                                     .all_links = json_get_bool(params, "allLinks", false),
                                     .max_bytes = json_get_int(params, "maxBytes", 0),
                                     .explain = disk_explain};
    AUTO_WORK struct work work = {"copy", request->params, .cause = 0};
    disk_await_room();
    checkpoints_begin_work(&work);
    transfer_receive(stream, &target, &report, err);
    return 0;
}

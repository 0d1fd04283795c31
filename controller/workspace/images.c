#include "controller/workspace/images.h"

#include "controller/backend/backend.h"
#include "controller/base/settings.h"
#include "controller/workspace/limits.h"
#include "lib/base/units.h"

static int run_list(struct call *call, struct error *err)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_FREE char *default_tagged = xasprintf("%s:latest", settings.image);
    char size[UNITS_TEXT_SIZE];

    call_set_result(call, cJSON_CreateArray());
    int r = backend->list_images(call->result, err);
    for (cJSON *image = call->result->child, *next; image; image = next) {
        const char *name = json_get_string(image, "name") ?: "";
        bool is_default = streq(name, settings.image) || streq(name, default_tagged);
        int64_t bytes = json_get_int(image, "bytes", -1);

        next = image->next;
        if (bytes >= 0)
            json_set_string(image, "size", units_format_size(bytes, size));
        if (is_default)
            json_set_bool(image, "default", true);
        else if (limits_check_image(name, &(struct error){""}) < 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(call->result, image));
    }
    return r;
}

const struct tool image_list_tool = {
    .name = "image_list",
    .group = "workspaces",
    .description =
        "List the images that are already here and may be used for a workspace or a task.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .run = run_list,
};

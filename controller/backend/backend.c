#include "controller/backend/backend.h"

#include "controller/base/database.h"

#define PROCESS_MARK_SIZE 17

static const char *process_mark(void)
{
    static char mark[PROCESS_MARK_SIZE];

    if (!*mark)
        random_hex(mark, sizeof(mark));
    return mark;
}

void backend_label(cJSON *labels, const char *workspace_id, int64_t generation)
{
    json_set_string(labels, LABEL_CONTROLLER, database_instance());
    json_set_string(labels, LABEL_PROCESS, process_mark());
    json_set_string(labels, LABEL_WORKSPACE, workspace_id);
    json_set_format(labels, LABEL_GENERATION, "%lld", (long long)generation);
}

void backend_read_labels(const cJSON *labels, struct runtime *runtime)
{
    runtime->inherited = !streq(json_get_string(labels, LABEL_PROCESS), process_mark());
    slice_copy(slice_of(json_get_string(labels, LABEL_WORKSPACE)), runtime->workspace_id,
               sizeof(runtime->workspace_id));
    slice_to_int(slice_of(json_get_string(labels, LABEL_GENERATION)), 0, INT64_MAX,
                 &runtime->generation);
}

bool backend_image_is_local(const char *name)
{
    return skip_prefix(name, "berth-") && !strchr(name, '/');
}

bool backend_image_has_tag(const char *name)
{
    return strpbrk(strrchr(name, '/') ?: name, ":@");
}

const struct backend *backend_named(const char *name)
{
    static const struct backend *const backends[] = {&docker_backend, &attached_backend,
                                                     &kubernetes_backend};

    for (size_t i = 0; i < ARRAY_SIZE(backends); i++)
        if (streq(backends[i]->name, name))
            return backends[i];
    return NULL;
}

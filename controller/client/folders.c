#include "controller/client/folders.h"

static const struct folders *provider(struct error *err)
{
    FOR_EACH_FEATURE(feature)
        if (feature->folders)
            return feature->folders;
    error_format(err, 0, "this build of Berth cannot copy folders");
    return NULL;
}

int folders_find_or_make(const struct cli *cli, const struct folder_request *request,
                         struct folder_workspace *workspace, struct error *err)
{
    const struct folders *folders = provider(err);

    return folders ? folders->find_or_make(cli, request, workspace, err) : -ENOTSUP;
}

int folders_print_summary(const struct cli *cli, const char *workspace, struct error *err)
{
    const struct folders *folders = provider(err);

    return folders ? folders->print_summary(cli, workspace, err) : -ENOTSUP;
}

void folder_workspace_free(struct folder_workspace *workspace)
{
    free(workspace->id);
    free(workspace->name);
    free(workspace->cwd);
}

/*
 * A server's command runs on the host as the owner. If a workstation could write the program, or
 * something that it loads, it could run code there too.
 */
#include "controller/base/settings.h"
#include "controller/features/gateway/spec.h"
#include "controller/workspace/workspace.h"

#include <sys/stat.h>

static bool lies_in(const char *real_path, const char *folder)
{
    AUTO_FREE char *real_folder = folder ? realpath(folder, NULL) : NULL;

    return real_folder && skip_folder(real_path, real_folder);
}

static bool is_writable_from_inside(const char *real_path)
{
    AUTO_FREE char *storage = settings_data_path("workspaces");
    const struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (lies_in(real_path, workspace->record.folder))
            return true;
    return lies_in(real_path, storage) || lies_in(real_path, settings.output_dir);
}

/* Every step of the way counts, since a link in such a folder can be pointed elsewhere. */
static int check_path(struct slice path, struct error *err)
{
    for (size_t len = 1; len <= path.len; len++) {
        if (len < path.len && path.data[len] != '/')
            continue;
        AUTO_FREE char *step = slice_to_string(slice_head(path, len));
        AUTO_FREE char *real = realpath(step, NULL);
        if (real && is_writable_from_inside(real))
            return error_set(err, EPERM,
                             "a workstation can write %.*s, and so could run code on this machine; "
                             "copy the server elsewhere",
                             SLICE_ARG(path));
    }
    return 0;
}

static int check_argument(const char *folder, const char *word, struct error *err)
{
    const char *equals = *word == '-' ? strchr(word, '=') : NULL;
    const char *name = equals ? equals + 1 : word;
    AUTO_FREE char *path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", folder, name);
    struct stat st;

    return stat(path, &st) == 0 && !S_ISDIR(st.st_mode) ? check_path(slice_of(path), err) : 0;
}

int program_check(const cJSON *spec, struct error *err)
{
    const char *command = json_get_string(spec, "command") ?: "";
    const char *folder = json_get_string(spec, "dir") ?: "/";
    struct slice search =
        slice_of(json_get_string(json_get(spec, "env"), "PATH") ?: json_get_string(spec, "path"));
    struct slice entry;
    const cJSON *argument;

    if (*command != '/' || *folder != '/')
        return error_set(err, EINVAL, "the command and its folder must be absolute paths");
    int r = check_path(slice_of(command), err) ?: check_path(slice_of(folder), err);
    while (r == 0 && slice_split(&search, ':', &entry))
        r = check_path(entry, err);
    cJSON_ArrayForEach(argument, json_get(spec, "args"))
        r = r ?: check_argument(folder, json_as_string(argument) ?: "", err);
    return r;
}

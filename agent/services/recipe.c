#include "agent/services/recipe.h"

#include "agent/exec/environment.h"
#include "agent/settings.h"
#include "lib/base/fs.h"

static void add_string(struct buf *recipe, const char *text)
{
    buf_append(recipe, SLICE(text, strlen(text) + 1));
}

int recipe_open(const struct definition *definition, struct error *err)
{
    AUTO_BUF struct buf recipe = {0};
    AUTO_FREE char **envp = NULL;
    char folder[PATH_MAX];

    int r = environment_folder(definition->cwd, getenv("HOME"), folder, err);
    if (r < 0 || (r = environment_build(ENVIRONMENT_UNATTENDED, definition->env, &envp, err)) < 0)
        return r;
    add_string(&recipe, folder);
    add_string(&recipe, environment_shell());
    add_string(&recipe, definition->command);
    for (char **entry = envp; *entry; entry++)
        add_string(&recipe, *entry);

    r = fd_holding(buf_slice(&recipe));
    return r < 0 ? error_sys(err, r, "cannot pass the service to init") : r;
}

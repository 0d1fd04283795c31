#include "controller/backend/docker/docker_builder.h"

#include "controller/backend/docker/engine_dial.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"

/* Where `make install` puts it, or in the checkout. */
static char *find_script(void)
{
    static const char *const places[] = {"../lib/berth", ".."};
    AUTO_FREE char *folder = fs_own_folder();

    for (size_t i = 0; folder && i < ARRAY_SIZE(places); i++) {
        AUTO_FREE char *script = xasprintf("%s/%s/tools/setup-image", folder, places[i]);

        if (access(script, X_OK) == 0)
            return TAKE_PTR(script);
    }
    return NULL;
}

int docker_builder_find(const char *image, const char *option, struct docker_builder *builder,
                        struct error *err)
{
    AUTO_FREE char *script = find_script(), *host = engine_host_for_cli();
    char **word = builder->argv;

    if (!script)
        return error_set(err, ENOENT, "this copy of Berth lacks the sources of %s", image);
    *word++ = xstrdup("env");
    if (host)
        *word++ = xasprintf("DOCKER_HOST=%s", host);
    if (settings.ca_file)
        *word++ = xasprintf("BERTH_CA_FILE=%s", settings.ca_file);
    *word++ = xstrdup("bash"); /* or a path with a '=' would pass for a variable */
    *word++ = TAKE_PTR(script);
    *word++ = xstrdup(image);
    *word = option ? xstrdup(option) : NULL;
    return 0;
}

void docker_builder_free(struct docker_builder *builder)
{
    for (size_t i = 0; i < BUILDER_WORDS_MAX; i++)
        free(builder->argv[i]);
}

#include "agent/code/modules.h"

#include "agent/files/change.h"
#include "lib/io/fiber.h"

#include <ctype.h>

#define MODULES_MAX 256

/* Oldest first. Forgetting one matters only to the languages that cannot find it by its name. */
static struct module {
    const struct language *language;
    char *path;
    uint64_t serial;
} modules[MODULES_MAX];
static size_t module_count;
static uint64_t last_serial;

int modules_path(const struct language *language, const char *filename, struct path *path,
                 struct error *err)
{
    const char *name = basename(filename);
    AUTO_FREE char *whole =
        xasprintf("%s%s", filename, strchr(name, '.') ? "" : language->extension);

    if (!*name || streq(name, ".") || streq(name, ".."))
        return error_set(err, EISDIR, "filename names a folder; add the file's name");
    int r = path_parse(whole, NULL, path, err);
    for (const char *c = path->real; r == 0 && *c; c++)
        if (iscntrl((unsigned char)*c))
            return error_set(err, EINVAL, "filename holds a control character; remove it");
    return r;
}

static int write_module(void *argument, struct error *err)
{
    struct change change = *(struct change *)argument;
    AUTO_SNAPSHOT struct snapshot before = {0};

    change.before = &before;
    return snapshot_take(change.path, SNAPSHOT_MAY_BE_ABSENT | SNAPSHOT_NO_BYTES, &before, err)
               ?: change_commit(&change, 1, err);
}

static void remove_module(size_t index)
{
    free(modules[index].path);
    module_count--;
    memmove(&modules[index], &modules[index + 1], (module_count - index) * sizeof(*modules));
}

int modules_save(const struct language *language, const struct path *path, const struct buf *code,
                 struct error *err)
{
    struct version after = {.exists = true, .bytes = *code};

    int r = fiber_offload(write_module, &(struct change){path, .after = &after}, err);
    if (r < 0)
        return r;

    for (size_t i = module_count; i-- > 0;)
        if (streq(modules[i].path, path->real))
            remove_module(i);
    if (module_count == MODULES_MAX)
        remove_module(0);
    modules[module_count++] = (struct module){language, xstrdup(path->real), ++last_serial};
    return 0;
}

/* JavaScript and TypeScript import each other's files. */
static bool concerns(const struct module *module, const struct language *language)
{
    return module->language == language ||
           (streq(module->language->command[0], "node") && streq(language->command[0], "node"));
}

char *modules_next(const struct language *language, uint64_t *known)
{
    for (size_t i = 0; i < module_count; i++) {
        if (modules[i].serial <= *known)
            continue;
        *known = modules[i].serial;
        if (concerns(&modules[i], language))
            return xstrdup(modules[i].path);
    }
    return NULL;
}

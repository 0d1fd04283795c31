#include "controller/copy/owner_path.h"

#include "controller/base/settings.h"

#include <ctype.h>

static bool is_windows(const char *path)
{
    return isalpha((unsigned char)path[0]) && path[1] == ':';
}

static char *swap(char *text, char from, char to)
{
    for (char *found = text; (found = strchr(found, from));)
        *found = to;
    return text;
}

/* NULL unless `path` is `from` or lies in it. */
static char *rebase(const char *path, const char *from, struct slice to)
{
    const char *rest = skip_folder(path, from);

    while (slice_ends_with(to, "/"))
        to.len--;
    return rest ? xasprintf("%.*s%s", (int)to.len, to.data, rest) : NULL;
}

static char *shown_in(const char *path, const char *ours, const char *theirs)
{
    char *shown = theirs ? rebase(path, ours, slice_of(theirs)) : NULL;

    return shown && is_windows(theirs) ? swap(shown, '/', '\\') : shown;
}

char *owner_path_from_ours(const char *path)
{
    return shown_in(path, settings.output_dir, settings.host_output_dir)
               ?: shown_in(path, settings.input_dir, settings.host_input_dir) ?: xstrdup(path);
}

char *owner_path_to_ours(const char *path)
{
    AUTO_FREE char *theirs = xstrdup(settings.host_input_dir), *typed = xstrdup(path);

    if (!theirs)
        return TAKE_PTR(typed);
    if (is_windows(theirs)) {
        swap(theirs, '\\', '/');
        swap(typed, '\\', '/');
    }
    return rebase(typed, theirs, slice_of(settings.input_dir)) ?: xstrdup(path);
}

#include "agent/provision/package_list.h"

#include "agent/provision/dpkg.h"
#include "lib/base/utf8.h"

#define FORMAT_VERSION "1"

#define OPENING                                                                                    \
    "# Installed again whenever the runtime is recreated. Berth follows apt; you may edit too.\n"  \
    "version = " FORMAT_VERSION "\n"

/* A carriage return ends a line by itself, but before a newline it stays with the line. */
static bool next_line(struct slice *rest, struct slice *line)
{
    struct slice after_newline = *rest;

    if (!slice_split(&after_newline, '\n', line))
        return false;
    if (line->len && memchr(line->data, '\r', line->len - 1))
        return slice_split(rest, '\r', line);
    *rest = after_newline;
    return true;
}

static struct slice content_of(struct slice line)
{
    struct slice content = SLICE_NONE;

    slice_eat(&line, UTF8_BOM);
    slice_split(&line, '#', &content);
    return slice_trim(content);
}

static bool is_version(struct slice content, struct slice *version)
{
    struct slice key = SLICE_NONE;

    slice_split(&content, '=', &key);
    *version = slice_trim(content);
    return version->len && slice_is(slice_trim(key), "version");
}

int package_list_parse(struct slice text, cJSON **packages, cJSON *odd, struct error *err)
{
    AUTO_JSON cJSON *found = cJSON_CreateObject();
    struct slice line, version;

    while (next_line(&text, &line)) {
        struct slice content = content_of(line);

        if (is_version(content, &version)) {
            if (!slice_is(version, FORMAT_VERSION))
                return error_set(err, ENOTSUP,
                                 "this Berth reads version " FORMAT_VERSION
                                 ", not \"%.*s\"; upgrade the workspace",
                                 SLICE_ARG(version));
        } else if (dpkg_is_name(content)) {
            AUTO_FREE char *name = slice_to_string(content);
            json_set_bool(found, name, true);
        } else if (content.len && odd) {
            cJSON_AddItemToArray(odd, json_text(slice_head(content, SLICE_SHOWN_MAX)));
        }
    }
    *packages = TAKE_PTR(found);
    return 0;
}

cJSON *package_list_without(const cJSON *packages, const cJSON *others)
{
    cJSON *rest = cJSON_CreateObject();
    const cJSON *package;

    cJSON_ArrayForEach(package, packages)
        if (!json_get(others, package->string))
            cJSON_AddTrueToObject(rest, package->string);
    return rest;
}

int package_list_edit(struct buf *out, struct slice text, const cJSON *added, const cJSON *removed,
                      struct error *err)
{
    AUTO_JSON cJSON *listed = NULL, *unlisted = NULL;
    const cJSON *package;
    struct slice line;

    int r = package_list_parse(text, &listed, NULL, err);
    if (r < 0)
        return r;
    if (!text.len)
        buf_puts(out, OPENING);
    while (next_line(&text, &line)) {
        AUTO_FREE char *name = slice_to_string(content_of(line));

        if (name && json_get(removed, name))
            continue;
        buf_append(out, line);
        buf_putc(out, '\n');
    }
    unlisted = package_list_without(added, listed);
    cJSON_ArrayForEach(package, unlisted)
        buf_printf(out, "%s\n", package->string);
    return buf_check(out, "the list", err);
}

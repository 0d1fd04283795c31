#include "controller/base/settings_value.h"

#include "controller/base/env_file.h"
#include "lib/base/units.h"

#include <pwd.h>

#define CPUS_MAX 100000

static const char *skip_home(const char *path)
{
    return skip_folder(path, "~") ?: skip_folder(path, "$HOME") ?: skip_folder(path, "${HOME}");
}

static const char *skip_here(const char *path)
{
    return skip_folder(path, "$PWD") ?: skip_folder(path, "${PWD}");
}

const char *setting_skip_base(const char *path)
{
    return skip_home(path) ?: skip_here(path) ?: path;
}

static int find_base(const char *path, const char *folder, char **base, struct error *err)
{
    if (skip_home(path)) {
        const struct passwd *user = getenv("HOME") ? NULL : getpwuid(getuid());

        *base = xstrdup(user ? user->pw_dir : getenv("HOME"));
        return *base ? 0 : error_set(err, ENOENT, "there is no home folder for ~; set HOME");
    }
    if (!skip_here(path) && strspn(path, "$%~"))
        return error_set(err, EINVAL,
                         "\"%s\" is not expanded; write the path in full, or begin it with ~/",
                         path);
    *base = *path == '/' ? xstrdup("") : xstrdup(folder) ?: getcwd(NULL, 0);
    return *base ? 0 : error_errno(err, "cannot tell where %s is", path);
}

int setting_normalize_path(const char *path, const char *folder, char **normal, struct error *err)
{
    AUTO_FREE char *base = NULL;
    AUTO_BUF struct buf out = {0};
    struct slice part;

    int r = find_base(path, folder, &base, err);
    if (r < 0)
        return r;

    AUTO_FREE char *joined = xasprintf("%s/%s", base, setting_skip_base(path));
    for (struct slice rest = slice_of(joined); slice_split(&rest, '/', &part);) {
        if (part.len && !slice_is(part, ".")) {
            buf_putc(&out, '/');
            buf_append(&out, part);
        }
    }
    *normal = xstrdup(out.len ? buf_string(&out) : "/");
    return 0;
}

static int parse_bool(const char *text, int64_t *number, struct error *err)
{
    *number = settings_list_has("true,yes,on,1", text);
    if (!*number && !settings_list_has("false,no,off,0", text))
        return error_set(err, EINVAL, "\"%s\" is neither true nor false", text);
    return 0;
}

static int parse_cpus(const char *text, int64_t *millicpus, struct error *err)
{
    char *end;
    double cpus = strtod(text, &end);

    if (*end || !(cpus > 0 && cpus <= CPUS_MAX))
        return error_set(err, EINVAL, "\"%s\" is not a number of CPUs such as 2 or 0.5", text);
    *millicpus = (int64_t)(cpus * 1000 + 0.5);
    return 0;
}

static int parse_count(const char *text, int64_t *number, struct error *err)
{
    if (slice_to_int(slice_of(text), 0, INT64_MAX, number) < 0)
        return error_set(err, EINVAL, "\"%s\" is not a whole number such as 4096", text);
    return 0;
}

static const struct {
    int (*parse)(const char *text, int64_t *number, struct error *err);
    bool is_time;
} kinds[] = {
    [SETTING_BOOL] = {parse_bool, false},
    [SETTING_INT] = {parse_count, false},
    [SETTING_CPUS] = {parse_cpus, false},
    [SETTING_BYTES] = {units_parse_size, false},
    [SETTING_SIZE] = {units_parse_large_size, false},
    [SETTING_DURATION] = {units_parse_duration, true},
    [SETTING_PERIOD] = {units_parse_period, true},
    [SETTING_RETENTION] = {units_parse_retention, true},
};

static char *format_number(enum setting_kind kind, int64_t number)
{
    if (kind == SETTING_BOOL)
        return xstrdup(number ? "true" : "false");
    if (kind == SETTING_CPUS)
        return xasprintf("%.15g", (double)number / 1000);
    if (kind == SETTING_SIZE && number < (int64_t)MIB)
        return xasprintf("%lldb", (long long)number);
    return xasprintf("%lld%s", (long long)number, kinds[kind].is_time ? "ms" : "");
}

static int out_of_range(const struct setting *setting, const char *text, bool low,
                        struct error *err)
{
    int64_t bound = low ? setting->min : setting->max;
    bool is_size = setting->kind == SETTING_SIZE || setting->kind == SETTING_BYTES;
    AUTO_FREE char *number = format_number(setting->kind, bound);
    char size[UNITS_TEXT_SIZE];

    return error_set(err, ERANGE, "%s is out of range; the %s is %s", text, low ? "least" : "most",
                     is_size ? units_format_size(bound, size) : number);
}

static int normalize_number(const struct setting *setting, const char *text, char **normal,
                            struct error *err)
{
    bool never = kinds[setting->kind].is_time && settings_list_has("never,none,off", text);
    int64_t number = 0;

    int r = never ? 0 : kinds[setting->kind].parse(text, &number, err);
    if (r < 0)
        return r;
    if (number < setting->min || (setting->max && number > setting->max))
        return out_of_range(setting, text, number < setting->min, err);
    *normal = format_number(setting->kind, number);
    return 0;
}

static int choose(const struct setting *setting, const char *text, char **chosen, struct error *err)
{
    AUTO_BUF struct buf allowed = {0};

    for (const char *const *choices = setting->choices; *choices; choices++) {
        if (strcasecmp(*choices, text) == 0) {
            *chosen = xstrdup(*choices);
            return 0;
        }
        buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", *choices);
    }
    if (setting->otherwise)
        buf_printf(&allowed, "; %s", setting->otherwise);
    return error_set(err, EINVAL, "\"%s\" is not one of: %s", text, buf_string(&allowed));
}

/* Two entries read as one match nothing, which for an exclusion allows what it should forbid. */
static int check_list(const char *text, struct error *err)
{
    struct slice entry;

    for (struct slice rest = slice_of(text); slice_split(&rest, ',', &entry);) {
        entry = slice_trim(entry);
        slice_eat(&entry, "!");

        AUTO_FREE char *word = slice_to_string(slice_trim(entry));
        if (strpbrk(word, " \t\n;\"'") || strstr(word, "，"))
            return error_set(
                err, EINVAL,
                "\"%s\" is not one entry; put plain commas between them, and no quotes", word);
    }
    return 0;
}

static char *with_plain_spaces(const char *text)
{
    AUTO_FREE char *plain = xstrdup(text);

    /* Its two bytes become one. */
    for (char *at = plain; (at = strstr(at, NO_BREAK_SPACE)); *at = ' ')
        memmove(at, at + 1, strlen(at));
    return slice_to_string(slice_trim(slice_of(plain)));
}

int setting_normalize(const struct setting *setting, const char *text, const char *folder,
                      char **normal, struct error *err)
{
    AUTO_FREE char *plain = with_plain_spaces(text);

    if (setting->check && setting->check(text, err) < 0)
        return -EINVAL;
    if (kinds[setting->kind].parse)
        return normalize_number(setting, plain, normal, err);
    if (setting->kind == SETTING_PATH)
        return setting_normalize_path(text, folder, normal, err);
    if (setting->choices)
        return choose(setting, plain, normal, err);
    if (setting->kind == SETTING_LIST && check_list(plain, err) < 0)
        return -EINVAL;
    *normal = xstrdup(setting->kind == SETTING_LIST && *plain ? plain : text);
    return 0;
}

void setting_store(const struct setting *setting, char *normal)
{
    int64_t number = 0;

    if (!setting->field)
        return;
    if (!kinds[setting->kind].parse) {
        *(char **)setting->field = normal;
        return;
    }
    if (normal)
        kinds[setting->kind].parse(normal, &number, IGNORE_ERROR);
    if (setting->kind == SETTING_BOOL)
        *(bool *)setting->field = number;
    else
        *(int64_t *)setting->field = number;
}

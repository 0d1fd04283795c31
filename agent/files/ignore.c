#include "agent/files/ignore.h"

#include "agent/files/pattern.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#define RULES_BYTES_MAX MIB

static void read_rules(struct buf *rules, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    size_t before = rules->len;

    if (fs_read_optional(path, rules, IGNORE_ERROR) == 0 && rules->len > before)
        buf_putc(rules, '\n');
}

void ignore_read(struct ignore *level, const struct ignore *outer, const char *folder)
{
    AUTO_FREE char *git = xasprintf("%s/.git", folder);

    *level = (struct ignore){outer, strlen(folder), BUF_LIMITED(RULES_BYTES_MAX)};
    if (access(git, F_OK) == 0) {
        level->outer = NULL;
        read_rules(&level->rules, git, "info/exclude");
    }
    read_rules(&level->rules, folder, ".gitignore");
}

void ignore_release(struct ignore *level)
{
    buf_free(&level->rules);
}

static struct slice trim_rule(struct slice rule)
{
    slice_eat(&rule, UTF8_BOM);
    rule.len -= slice_ends_with(rule, "\r");
    while (slice_ends_with(rule, " ") && !slice_ends_with(rule, "\\ "))
        rule.len--;
    return slice_starts_with(rule, "#") ? SLICE_NONE : rule;
}

/* The last rule that matches decides. Returns whether any does. */
static bool decide(struct slice rules, struct slice path, bool is_folder, bool *ignored)
{
    struct slice rule;
    bool decided = false;

    while (slice_split(&rules, '\n', &rule)) {
        rule = trim_rule(rule);
        bool negated = slice_eat(&rule, "!"), folders_only = slice_ends_with(rule, "/");

        rule.len -= folders_only;
        if (rule.len && (is_folder || !folders_only) && pattern_match(rule, path)) {
            *ignored = !negated;
            decided = true;
        }
    }
    return decided;
}

bool ignore_matches(const struct ignore *level, struct slice path, bool is_folder)
{
    bool ignored = false;

    while (level && !decide(buf_slice(&level->rules), slice_skip(path, level->folder_len + 1),
                            is_folder, &ignored))
        level = level->outer;
    return ignored;
}

#include "controller/features/git/rules.h"

#include "controller/base/settings.h"
#include "controller/features/git/git.h"

bool rules_host_is_in(const char *list, const struct git_url *url)
{
    AUTO_FREE char *with_port = xasprintf("%s:%d", url->host, url->is_plain ? 80 : 443);

    return settings_list_has(list, url->host) ||
           (!strchr(url->host, ':') && settings_list_has(list, with_port));
}

bool rules_name_host(const struct git_url *url)
{
    struct slice entry;

    for (struct slice rest = slice_of(git_settings.hosts); slice_split(&rest, ',', &entry);) {
        AUTO_FREE char *host = slice_to_string(entry);

        if (!strpbrk(host, "*?[") && rules_host_is_in(host, url))
            return true;
    }
    return false;
}

/*
 * A pattern that begins with ! excludes. With none that includes, all else is included. `prefix`
 * may be written before a pattern, and changes nothing.
 */
static bool patterns_allow(const char *list, const char *prefix, const char *name,
                           const char *other_name)
{
    bool has_including = false, included = false;
    struct slice entry;

    for (struct slice rest = slice_of(list); slice_split(&rest, ',', &entry);) {
        entry = slice_trim(entry);
        bool excludes = slice_eat(&entry, "!");
        slice_eat(&entry, prefix);
        AUTO_FREE char *pattern = slice_to_string(entry);
        bool matches = settings_list_has(pattern, name) || settings_list_has(pattern, other_name);

        if (excludes && matches)
            return false;
        has_including |= !excludes && entry.len;
        included |= matches;
    }
    return included || !has_including;
}

bool rules_allow_repository(const struct git_url *url)
{
    AUTO_FREE char *with_host = xasprintf("%s/%s", url->host, url->repository);

    return patterns_allow(git_settings.repos, "", url->repository, with_host);
}

bool rules_list_repository(const struct git_url *url)
{
    return git_settings.repos && rules_name_host(url) && rules_allow_repository(url);
}

int rules_check_pushing(struct error *err)
{
    if (!git_settings.enable_push)
        return error_set(err, EPERM,
                         "pushing is off; the owner can set ENABLE_GIT_PUSH=true. The commits stay "
                         "in the workspace");
    if (!principal_sees_tool(&(struct principal){.role = ROLE_ASSISTANT}, &git_push_tool))
        return error_set(err, EPERM, "pushing is off; the owner can add git to BERTH_TOOLS");
    return 0;
}

int rules_check_push_to(const struct git_url *url, struct error *err)
{
    if (rules_allow_repository(url))
        return 0;
    return error_set(err, EPERM, "the owner allows pushes only to %s (BERTH_GIT_REPOS), not %s",
                     git_settings.repos, url->repository);
}

/* Git would take a ref of that name for the object of that id, in a push of ours too. */
static bool looks_like_id(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdefABCDEF");

    return !name[digits] && (digits == GIT_SHA1_DIGITS || digits == GIT_SHA256_DIGITS);
}

static int check_branch(const char *name, struct error *err)
{
    if (patterns_allow(git_settings.branches, HEADS, name, name))
        return 0;
    return error_set(err, EPERM,
                     "the owner does not allow a push to %s (BERTH_GIT_BRANCHES is %s); use "
                     "`git switch -c NAME` with a name that is allowed, and push that",
                     name, git_settings.branches);
}

static int check_tag(const char *name, struct error *err)
{
    const char *list = git_settings.tags ?: git_settings.branches;

    if (patterns_allow(list, git_settings.tags ? TAGS : HEADS, name, name))
        return 0;
    return error_set(err, EPERM,
                     "the owner allows only the tags %s, not %s; the owner can set BERTH_GIT_TAGS",
                     list, name);
}

int rules_check_ref(const char *ref, struct error *err)
{
    const char *branch = skip_prefix(ref, HEADS), *name = branch ?: skip_prefix(ref, TAGS);

    if (!name)
        return error_set(err, EPERM, "only branches and tags can be pushed, not %s", ref);
    if (git_check_branch(name, err) < 0 || looks_like_id(name))
        return error_set(err, EPERM, "git could misread the name %s; choose another", name);
    return branch ? check_branch(name, err) : check_tag(name, err);
}

/* A pattern is for branches unless it begins with refs/tags/, and only one that matches allows. */
static bool may_force(const char *ref)
{
    const char *branch = skip_prefix(ref, HEADS);
    bool included = false;
    struct slice entry;

    for (struct slice rest = slice_of(git_settings.force); slice_split(&rest, ',', &entry);) {
        entry = slice_trim(entry);
        bool excludes = slice_eat(&entry, "!");
        bool is_for_tags = slice_starts_with(entry, TAGS);

        slice_eat(&entry, HEADS);
        AUTO_FREE char *pattern = slice_to_string(entry);
        if (is_for_tags != !branch || !settings_list_has(pattern, branch ?: ref))
            continue;
        if (excludes)
            return false;
        included = true;
    }
    return included;
}

int rules_check_force(const char *ref, struct error *err)
{
    if (may_force(ref))
        return 0;
    return error_set(err, EPERM,
                     "the owner does not allow %s to be rewritten or deleted; push under a new "
                     "name, or the owner can add a pattern for it to BERTH_GIT_FORCE",
                     skip_prefix(ref, HEADS) ?: ref);
}

int rules_check_push_option(const char *option, struct error *err)
{
    if (git_settings.push_options && patterns_allow(git_settings.push_options, "", option, option))
        return 0;
    return error_set(err, EPERM,
                     "the push option \"%.*s\" is not allowed; the owner can add it to "
                     "BERTH_GIT_PUSH_OPTIONS",
                     SLICE_ARG(slice_of(option)));
}

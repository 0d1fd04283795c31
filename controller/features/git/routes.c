#include "controller/features/git/routes.h"

#include "controller/features/git/git.h"
#include "lib/base/log.h"

#include <ctype.h>

#define SEND_TIMEOUT_MS (20 * 1000)
#define CHANGE_WAIT_MS (5 * 1000)
#define PATH_CHARACTERS LETTERS_AND_DIGITS "._~+-%/"

static void add_once(cJSON *list, const char *text)
{
    if (!json_array_has(list, text))
        json_append_string(list, text);
}

static void add_spellings(cJSON *starts, const struct git_url *host, const char *path)
{
    AUTO_FREE char *web = xasprintf("%s/%s", host->origin, path);
    AUTO_FREE char *scp = xasprintf("git@%s:%s", host->host, path);
    AUTO_FREE char *ssh = xasprintf("ssh://git@%s/%s", host->host, path);

    add_once(starts, web);
    if (host->is_plain || strchr(host->host, ':'))
        return;
    add_once(starts, scp);
    add_once(starts, ssh);
}

/* Git minds case where the patterns do not, so there is the owner's spelling and the usual one. */
static void add_pattern(cJSON *starts, const struct git_url *host, struct slice pattern)
{
    struct slice rest = pattern, first = SLICE_NONE;

    slice_split(&rest, '/', &first);
    if (slice_is_any_case(first, host->host))
        pattern = rest;

    /* Never a whole address, since a repository's own rule for that must be the longer one. */
    struct slice start = slice_head(pattern, slice_span(pattern, PATH_CHARACTERS));
    if (start.len && !slice_ends_with(start, "/"))
        start.len--;

    AUTO_FREE char *path = xasprintf("%.*s", SLICE_ARG(start));
    add_spellings(starts, host, path);
    for (char *c = path; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    add_spellings(starts, host, path);
}

/* A pattern or a host that may only be reached over HTTPS does not parse, and adds nothing. */
static void add_host(cJSON *routes, const char *scheme, struct slice name)
{
    AUTO_FREE char *address = xasprintf("%s://%.*s/any", scheme, SLICE_ARG(name));
    cJSON *starts = json_get(routes, "starts");
    bool has_including = false;
    struct git_url host;
    struct slice pattern;

    if (git_url_parse(address, &host, IGNORE_ERROR) < 0)
        return;
    add_once(json_get(routes, "origins"), host.origin);
    for (struct slice rest = slice_of(git_settings.repos); slice_split(&rest, ',', &pattern);) {
        pattern = slice_trim(pattern);
        if (!pattern.len || slice_starts_with(pattern, "!"))
            continue;
        add_pattern(starts, &host, pattern);
        has_including = true;
    }
    if (!has_including)
        add_spellings(starts, &host, "");
}

cJSON *routes_describe(void)
{
    cJSON *routes = JSON_OF({"origins", cJSON_CreateArray()}, {"starts", cJSON_CreateArray()});
    struct slice rest = slice_of(git_settings.repos ? git_settings.hosts : NULL), name;

    while (slice_split(&rest, ',', &name)) {
        add_host(routes, "https", slice_trim(name));
        add_host(routes, "http", slice_trim(name));
    }
    return routes;
}

/* Without them git goes to the host by itself, so a failure stops nothing. */
void routes_connected(void *argument)
{
    struct workspace *workspace = argument;
    struct error err;
    SCOPED_TIMEOUT(SEND_TIMEOUT_MS);

    if (!workspace->link.up || workspace->link.protocol < GIT_PLAIN_SINCE ||
        workspace->record.kind == KIND_SANDBOX)
        return;
    AUTO_JSON cJSON *routes = routes_describe();
    if (link_call(workspace, "berth/git/routes", routes, NULL, &err) == -EREMOTE)
        log_line("git in %s cannot be set up: %s", workspace->record.name, err.message);
}

/* The call that woke the workstation may be a clone, and so must not overtake them. */
void routes_started(struct workspace *workspace)
{
    if (git_settings.repos)
        routes_connected(workspace);
}

void routes_changed(void)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    AUTO_GROUP struct fiber_group senders = {0};
    SCOPED_TIMEOUT(CHANGE_WAIT_MS);

    for (struct workspace **each = all; *each; each++)
        fiber_start(&senders, routes_connected, *each);
    fiber_group_wait(&senders, 0);
}

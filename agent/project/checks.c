#include "agent/project/checks.h"

#include "lib/fs.h"
#include "lib/utf8.h"

#include <sys/stat.h>

#define MANIFEST_BYTES_MAX (4 * MIB)
#define NAME_CHARACTERS LETTERS_AND_DIGITS ":._-/"
#define NPM_PLACEHOLDER "no test specified"

static const char *const usual_checks[] = {"lint", "typecheck", "test", "build"};

/* `offers` is an array of {name, command}: all that the project could run. */
struct project {
    const char *folder;
    cJSON *offers;
};

static bool has(const struct project *project, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", project->folder, name);

    return access(path, F_OK) == 0;
}

static bool load(const struct project *project, const char *name, struct buf *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", project->folder, name);
    struct error ignored;

    *text = BUF_LIMITED(MANIFEST_BYTES_MAX);
    return fs_read_optional(path, text, &ignored) == 0 && text->len;
}

static bool mentions(const struct project *project, const char *name, const char *words)
{
    AUTO_BUF struct buf text = {0};

    return load(project, name, &text) && memmem(text.data, text.len, words, strlen(words));
}

/* Names go into a shell command as they are, so only plain ones are offered. */
static bool is_plain(const char *name)
{
    return name && *name && !strchr("-.", *name) && !name[strspn(name, NAME_CHARACTERS)];
}

static void offer(struct project *project, const char *name, const char *runner, const char *rest)
{
    cJSON *step = json_append_object(project->offers);

    json_set_string(step, "name", name);
    json_set_format(step, "command", "%s%s", runner, rest);
}

static void offer_node_install(struct project *project, const char *manager)
{
    const char *command = has(project, "package-lock.json") ? " ci" : " install";

    if (streq(manager, "pnpm"))
        command = has(project, "pnpm-lock.yaml") ? " install --frozen-lockfile" : " install";
    if (streq(manager, "yarn"))
        command = has(project, ".yarnrc.yml") ? " install" : " install --frozen-lockfile";
    offer(project, CHECKS_INSTALL, manager, command);
}

static int detect_node(struct project *project, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON cJSON *package = NULL;
    const cJSON *script;

    if (!load(project, "package.json", &text))
        return 0;
    struct slice json = buf_slice(&text);
    slice_eat(&json, UTF8_BOM);
    int r = json_parse(json, &package, err);
    if (r < 0)
        return error_wrap(err, r, "package.json");

    const char *manager = has(project, "pnpm-lock.yaml") ? "pnpm"
                          : has(project, "yarn.lock")    ? "yarn"
                                                         : "npm";
    AUTO_FREE char *runner = xasprintf("%s run ", manager);
    offer_node_install(project, manager);
    cJSON_ArrayForEach(script, json_get(package, "scripts")) {
        if (is_plain(script->string) && !streq(script->string, CHECKS_INSTALL) &&
            !strstr(json_as_string(script) ?: NPM_PLACEHOLDER, NPM_PLACEHOLDER))
            offer(project, streq(script->string, "type-check") ? "typecheck" : script->string,
                  runner, script->string);
    }
    return 0;
}

static bool has_python_tests(const struct project *project)
{
    CLEANUP(globfree) glob_t found = {0};
    bool any = fs_glob(project->folder, "{,test/,tests/,tests/*/}{test_*,*_test,conftest}.py",
                       GLOB_BRACE | GLOB_NOSORT, &found) == 0;

    return any || has(project, "pytest.ini") || mentions(project, "pyproject.toml", "pytest") ||
           mentions(project, "setup.cfg", "pytest");
}

static void offer_pip_install(struct project *project, bool ruff, bool mypy)
{
    bool package = has(project, "setup.py") || mentions(project, "pyproject.toml", "[project]");
    AUTO_FREE char *what =
        xasprintf("pytest%s%s%s%s%s", ruff ? " ruff" : "", mypy ? " mypy" : "",
                  has(project, "requirements.txt") ? " -r requirements.txt" : "",
                  has(project, "requirements-dev.txt") ? " -r requirements-dev.txt" : "",
                  package ? " -e ." : "");

    offer(project, CHECKS_INSTALL,
          has(project, ".venv") ? ".venv/bin/python -m pip install "
                                : "python3 -m venv .venv && .venv/bin/python -m pip install ",
          what);
}

static void detect_python(struct project *project, bool install)
{
    bool ruff = has(project, "ruff.toml") || mentions(project, "pyproject.toml", "[tool.ruff");
    bool mypy = has(project, "mypy.ini") || mentions(project, "pyproject.toml", "[tool.mypy");
    bool tests = has_python_tests(project), uv = has(project, "uv.lock");
    const char *runner = uv                                 ? "uv run python -m "
                         : install || has(project, ".venv") ? ".venv/bin/python -m "
                                                            : "python3 -m ";

    if (uv)
        offer(project, CHECKS_INSTALL, "uv sync", " --frozen");
    else if (tests || ruff || mypy)
        offer_pip_install(project, ruff, mypy);
    if (ruff)
        offer(project, "lint", runner, "ruff check .");
    if (mypy)
        offer(project, "typecheck", runner, "mypy .");
    if (tests)
        offer(project, "test", runner, "pytest");
}

static void detect_compiled(struct project *project)
{
    static const struct {
        const char *marker, *name, *command;
    } table[] = {
        {"Cargo.toml", CHECKS_INSTALL, "cargo fetch"},
        {"Cargo.toml", "test", "cargo test"},
        {"Cargo.toml", "build", "cargo build"},
        {"go.mod", CHECKS_INSTALL, "go mod download"},
        {"go.mod", "lint", "go vet ./..."},
        {"go.mod", "test", "go test ./..."},
        {"go.mod", "build", "go build ./..."},
    };

    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        if (has(project, table[i].marker))
            offer(project, table[i].name, table[i].command, "");
}

static bool offers(const cJSON *steps, const char *name)
{
    const cJSON *step;

    cJSON_ArrayForEach(step, steps)
        if (streq(json_get_string(step, "name"), name))
            return true;
    return false;
}

/* `make install` installs the project itself, which nobody asked for. */
static void offer_targets(struct project *project, struct slice line)
{
    const char *colon = line.len ? memchr(line.data, ':', line.len) : NULL;
    struct slice targets = slice_head(line, colon ? (size_t)(colon - line.data) : 0), word;
    struct slice after = slice_skip(line, targets.len);

    if (!targets.len || strchr("\t#", line.data[0]) || memchr(targets.data, '=', targets.len) ||
        slice_starts_with(after, ":=") || slice_starts_with(after, "::="))
        return;
    while (slice_split(&targets, ' ', &word)) {
        AUTO_FREE char *target = slice_to_string(word);

        if (is_plain(target) && !streq(target, CHECKS_INSTALL) && !offers(project->offers, target))
            offer(project, target, "make ", target);
    }
}

static void detect_make(struct project *project)
{
    static const char *const names[] = {"GNUmakefile", "makefile", "Makefile"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_BUF struct buf text = {0};
        struct slice line;

        if (!load(project, names[i], &text))
            continue;
        for (struct slice rest = buf_slice(&text); slice_split(&rest, '\n', &line);)
            offer_targets(project, line);
        if (offers(project->offers, "check") && !offers(project->offers, "test"))
            offer(project, "test", "make ", "check");
        if (offers(project->offers, "all") && !offers(project->offers, "build"))
            offer(project, "build", "make ", "all");
        return;
    }
}

/* A Makefile's target usually wraps the other tools, so it stands in for them. */
static bool select_steps(const cJSON *available, const char *name, cJSON *plan)
{
    const cJSON *step;

    cJSON_ArrayForEach(step, available) {
        if (!streq(json_get_string(step, "name"), name))
            continue;
        cJSON_AddItemToArray(plan, cJSON_Duplicate(step, true));
        if (skip_prefix(json_get_string(step, "command"), "make "))
            break;
    }
    return offers(available, name);
}

static int fail_unknown(const struct project *project, const char *wanted, struct error *err)
{
    AUTO_BUF struct buf names = {0};
    const cJSON *step;

    cJSON_ArrayForEach(step, project->offers)
        if (!streq(json_get_string(step, "name"), CHECKS_INSTALL))
            buf_printf(&names, "%s%s", names.len ? ", " : "", json_get_string(step, "name"));
    if (names.len)
        return error_set(err, ENOENT, "%s has no check named %.*s; checks may be: %s",
                         project->folder, SLICE_ARG(slice_of(wanted)), buf_string(&names));
    return error_set(err, ENOENT,
                     "%s has nothing to verify: no package.json scripts, Python tests, Makefile, "
                     "Cargo.toml or go.mod; pass cwd, or use workspace_exec",
                     project->folder);
}

int checks_plan(const struct checks_query *query, cJSON *plan, bool *install_left_out,
                struct error *err)
{
    AUTO_JSON cJSON *available = cJSON_CreateArray();
    struct project project = {query->folder, available};
    const cJSON *name;
    bool any = false;

    detect_make(&project);
    int r = detect_node(&project, err);
    if (r < 0)
        return r;
    detect_python(&project, query->install);
    detect_compiled(&project);

    *install_left_out = !query->install && offers(available, CHECKS_INSTALL);
    if (query->install)
        select_steps(available, CHECKS_INSTALL, plan);
    cJSON_ArrayForEach(name, query->names) {
        any = select_steps(available, json_as_string(name), plan);
        if (!any)
            return fail_unknown(&project, json_as_string(name), err);
    }
    if (any)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(usual_checks); i++)
        any |= select_steps(available, usual_checks[i], plan);
    return any ? 0 : fail_unknown(&project, "lint, typecheck, test or build", err);
}

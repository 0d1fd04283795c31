#include "agent/project/checks.h"

#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#include <sys/stat.h>

#define MANIFEST_BYTES_MAX (4 * MIB)
#define NAMES_SHOWN_BYTES_MAX (ERROR_MESSAGE_MAX / 2)
#define NAME_CHARACTERS LETTERS_AND_DIGITS ":._-/"
#define NPM_PLACEHOLDER "no test specified"

static const char *const usual_checks[] = {"lint", "typecheck", "test", "build"};

static bool has(const struct checks *project, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", project->folder.real, name);

    return access(path, F_OK) == 0;
}

static int load(const struct checks *project, const char *name, struct buf *text, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", project->folder.real, name);

    *text = BUF_LIMITED(MANIFEST_BYTES_MAX);
    return fs_read_optional(path, text, err);
}

static bool mentions(const struct checks *project, const char *name, const char *words)
{
    AUTO_BUF struct buf text = {0};

    load(project, name, &text, IGNORE_ERROR);
    return slice_contains(buf_slice(&text), words);
}

/* Names go into a shell command as they are, so only plain ones are offered. */
static bool is_plain(const char *name)
{
    return name && *name && !strchr("-.", *name) && !name[strspn(name, NAME_CHARACTERS)];
}

static void offer(struct checks *project, const char *name, const char *runner, const char *rest)
{
    cJSON *step = json_append_object(project->offers);

    json_set_string(step, "name", name);
    json_set_format(step, "command", "%s%s", runner, rest);
}

/* Under CI, pnpm and Yarn 2 and later hold to the lockfile unless told that there is none. */
static const char *node_install(const struct checks *project, const char *manager)
{
    if (streq(manager, "pnpm"))
        return has(project, "pnpm-lock.yaml") ? "pnpm install --frozen-lockfile" : "pnpm install";
    if (streq(manager, "yarn") && !has(project, "yarn.lock"))
        return "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install";
    if (streq(manager, "yarn"))
        return has(project, ".yarnrc.yml") ? "yarn install" : "yarn install --frozen-lockfile";
    return has(project, "package-lock.json") || has(project, "npm-shrinkwrap.json") ? "npm ci"
                                                                                    : "npm install";
}

/* pnpm and Yarn refuse to work in a project that names another. */
static const char *node_manager(const struct checks *project, const cJSON *package)
{
    static const char *const managers[] = {"pnpm", "yarn", "npm"};
    const char *named = json_get_string(package, "packageManager") ?: "";

    for (size_t i = 0; i < ARRAY_SIZE(managers); i++)
        if (skip_prefix(named, managers[i]))
            return managers[i];
    if (has(project, "pnpm-lock.yaml"))
        return "pnpm";
    return has(project, "yarn.lock") || has(project, ".yarnrc.yml") ? "yarn" : "npm";
}

static int detect_node(struct checks *project, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON cJSON *package = NULL;
    const cJSON *script;

    int r = load(project, "package.json", &text, err);
    if (r < 0 || !text.len)
        return r;
    struct slice json = buf_slice(&text);
    slice_eat(&json, UTF8_BOM);
    if ((r = json_parse(json, &package, err)) < 0)
        return error_wrap(err, r, "package.json");

    const char *manager = node_manager(project, package);
    AUTO_FREE char *runner = xasprintf("%s run ", manager);
    offer(project, CHECKS_INSTALL, node_install(project, manager), "");
    cJSON_ArrayForEach(script, json_get(package, "scripts")) {
        if (is_plain(script->string) && !streq(script->string, CHECKS_INSTALL) &&
            !strstr(json_as_string(script) ?: NPM_PLACEHOLDER, NPM_PLACEHOLDER))
            offer(project, streq(script->string, "type-check") ? "typecheck" : script->string,
                  runner, script->string);
    }
    return 0;
}

static bool has_python_tests(const struct checks *project)
{
    CLEANUP(globfree) glob_t found = {0};
    bool any = fs_glob(project->folder.real, "{,test/,tests/,tests/*/}{test_*,*_test,conftest}.py",
                       GLOB_BRACE | GLOB_NOSORT, &found) == 0;

    return any || has(project, "pytest.ini") || mentions(project, "pyproject.toml", "pytest") ||
           mentions(project, "setup.cfg", "pytest");
}

static void offer_pip_install(struct checks *project, bool ruff, bool mypy)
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

/* uv's environment has only what the project declares. --with adds a tool, if that is not among it.
 */
static void offer_python(struct checks *project, const char *name, const char *tool,
                         const char *arguments)
{
    const char *python = project->install || has(project, ".venv") ? ".venv/bin/python" : "python3";
    AUTO_FREE char *runner = has(project, "uv.lock")
                                 ? xasprintf("uv run --with %s python -m %s", tool, tool)
                                 : xasprintf("%s -m %s", python, tool);

    offer(project, name, runner, arguments);
}

static void detect_python(struct checks *project)
{
    bool ruff = has(project, "ruff.toml") || mentions(project, "pyproject.toml", "[tool.ruff");
    bool mypy = has(project, "mypy.ini") || mentions(project, "pyproject.toml", "[tool.mypy");
    bool tests = has_python_tests(project), uv = has(project, "uv.lock");

    if (uv)
        offer(project, CHECKS_INSTALL, "uv sync", " --frozen");
    else if (tests || ruff || mypy)
        offer_pip_install(project, ruff, mypy);
    if (ruff)
        offer_python(project, "lint", "ruff", " check .");
    if (mypy)
        offer_python(project, "typecheck", "mypy", " .");
    if (tests)
        offer_python(project, "test", "pytest", "");
}

static void detect_compiled(struct checks *project)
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
        {"go.mod", "build", "go build -o /dev/null ./..."}, /* or it leaves a program behind */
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
static void offer_targets(struct checks *project, struct slice line)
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

static int detect_make(struct checks *project, struct error *err)
{
    static const char *const names[] = {"GNUmakefile", "makefile", "Makefile"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_BUF struct buf text = {0};
        struct slice line;

        int r = load(project, names[i], &text, err);
        if (r < 0)
            return r;
        if (!text.len)
            continue;
        for (struct slice rest = buf_slice(&text); slice_split(&rest, '\n', &line);)
            offer_targets(project, line);
        if (offers(project->offers, "check") && !offers(project->offers, "test"))
            offer(project, "test", "make ", "check");
        if (offers(project->offers, "all") && !offers(project->offers, "build"))
            offer(project, "build", "make ", "all");
        break;
    }
    return 0;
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

static int fail_unknown(const struct checks *project, const char *wanted, struct error *err)
{
    AUTO_BUF struct buf names = {0};
    const cJSON *step;
    size_t left_out = 0;

    cJSON_ArrayForEach(step, project->offers) {
        const char *name = json_get_string(step, "name");

        if (streq(name, CHECKS_INSTALL))
            continue;
        if (names.len + strlen(name) > NAMES_SHOWN_BYTES_MAX)
            left_out++;
        else
            buf_printf(&names, "%s%s", names.len ? ", " : "", name);
    }
    if (left_out)
        buf_printf(&names, " and %zu more", left_out);
    if (names.len)
        return error_set(err, ENOENT, "%s has no check named %.*s; checks may be: %s",
                         project->folder.real, SLICE_ARG(slice_of(wanted)), buf_string(&names));
    return error_set(err, ENOENT,
                     "%s has nothing to verify: no package.json scripts, Python tests, Makefile, "
                     "Cargo.toml or go.mod; pass cwd, or use workspace_exec",
                     project->folder.real);
}

int checks_plan(void *argument, struct error *err)
{
    struct checks *project = argument;
    AUTO_JSON cJSON *available = project->offers = cJSON_CreateArray();
    cJSON *plan = project->steps = cJSON_CreateArray();
    const cJSON *name;
    bool any = false;
    struct stat st;

    int r = path_stat(&project->folder, &st, err) ?: detect_make(project, err);
    r = r ?: detect_node(project, err);
    if (r < 0)
        return r;
    detect_python(project);
    detect_compiled(project);

    project->install_left_out = !project->install && offers(available, CHECKS_INSTALL);
    if (project->install)
        select_steps(available, CHECKS_INSTALL, plan);
    cJSON_ArrayForEach(name, project->names) {
        any = select_steps(available, json_as_string(name), plan);
        if (!any)
            return fail_unknown(project, json_as_string(name), err);
    }
    if (any)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(usual_checks); i++)
        any |= select_steps(available, usual_checks[i], plan);
    return any ? 0 : fail_unknown(project, "lint, typecheck, test or build", err);
}

#include "controller/features/folder/review.h"

#include "controller/features/folder/git_output.h"
#include "controller/features/folder/local_git.h"
#include "controller/features/folder/report.h"
#include "lib/base/fs.h"
#include "lib/folder/name.h"

#include <fnmatch.h>

/* Patterns for any component of a path, in lower case, so that a folder or a link counts too. */
static const struct {
    const char *who, *const *names;
} readers[] = {
    {"shells", (const char *const[]){".envrc",      ".envrc.*",  ".direnv",   ".env",
                                     ".env.local",  ".autoenv*", ".bashrc",   ".bash_profile",
                                     ".profile",    ".zshrc",    ".zshenv",   "mise.toml",
                                     "mise.*.toml", ".mise*",    ".rtx.toml", ".tool-versions",
                                     ".rvmrc",      "shell.nix", "flake.nix", "devenv.nix",
                                     "devbox.json", NULL}},
    {"editors", (const char *const[]){".vscode",
                                      "*.code-workspace",
                                      ".devcontainer",
                                      ".devcontainer.json",
                                      ".idea",
                                      ".run",
                                      ".zed",
                                      ".helix",
                                      ".exrc",
                                      ".vimrc",
                                      ".nvimrc",
                                      ".nvim.lua",
                                      ".lazy.lua",
                                      ".dir-locals*.el",
                                      "*.sublime-project",
                                      ".clangd",
                                      "eslint.config.*",
                                      ".eslintrc.*js",
                                      "prettier.config.*",
                                      ".prettierrc.*js",
                                      "build.rs",
                                      ".cargo",
                                      "rust-toolchain*",
                                      "rust-analyzer.toml",
                                      NULL}},
    {"assistants", (const char *const[]){".claude",
                                         "claude.md",
                                         "claude.local.md",
                                         ".mcp.json",
                                         ".codex",
                                         "agents.md",
                                         "agents.override.md",
                                         ".agents",
                                         ".gemini",
                                         "gemini.md",
                                         ".cursor",
                                         ".cursorrules",
                                         ".windsurf*",
                                         ".clinerules",
                                         ".roo",
                                         ".continue",
                                         ".kiro",
                                         ".aider*",
                                         ".opencode",
                                         "opencode.json*",
                                         "copilot-instructions.md",
                                         NULL}},
    {"git", (const char *const[]){".gitmodules", ".gitconfig", ".lfsconfig", ".githooks", ".husky",
                                  ".pre-commit-config.y*ml", "lefthook*.y*ml", ".lefthook*",
                                  ".lintstagedrc*", ".hg", ".jj", ".sl", ".svn", NULL}},
    {"git, and berth sync, which sends in whatever is no longer encrypted",
     (const char *const[]){".gitattributes", NULL}},
    {"interpreters and package managers",
     (const char *const[]){"node_modules", ".npmrc", ".yarnrc*", ".yarn", ".pnpmfile.*js", ".venv",
                           "*.pth", "sitecustomize.py", "usercustomize.py", ".pdbrc", ".gdbinit",
                           ".lldbinit", ".rprofile", ".irbrc", NULL}},
    {"berth sync, which sends in whatever is no longer ignored",
     (const char *const[]){".gitignore", NULL}},
};

const char *review_reader_of(const char *path)
{
    AUTO_FREE char *folded = name_fold(path);

    for (char *rest = folded, *part; (part = strsep(&rest, "/"));)
        for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
            for (const char *const *name = readers[i].names; *name; name++)
                if (fnmatch(*name, part, 0) == 0)
                    return readers[i].who;
    return NULL;
}

static void add_target(cJSON *targets, const char *path, const char *who)
{
    AUTO_FREE char *real = realpath(path, NULL), *folded = name_fold(real ?: path);

    json_set_string(targets, folded, who);
}

/* A hook, or one of the names above, may be a link to a file with an innocent name. */
static void add_links(cJSON *targets, const char *folder, const char *who)
{
    AUTO(closedir) DIR *dir = opendir(folder);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
        const char *reader = who ?: review_reader_of(entry->d_name);

        if (reader && (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN))
            add_target(targets, path, reader);
    }
}

/* What the owner's own configuration has git run or read: its hooks, and files that it includes. */
static int add_configured(cJSON *targets, const char *root, struct error *err)
{
    AUTO_GIT struct local_git places = {
        WORDS("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"),
        .folder = root};
    AUTO_GIT struct local_git config = {
        WORDS("config", "-z", "--type=path", "--get-regexp",
              "^(core\\.hookspath|core\\.fsmonitor|include(if\\..*)?\\.path)$"),
        .folder = root};
    AUTO_BUF struct buf paths = {0};
    const char *path;

    int r = local_git_try(&places, err) ?: local_git_try(&config, err);
    if (r < 0)
        return r;
    git_output_configured_paths(buf_slice(&places.output), buf_slice(&config.output), &paths);
    for (struct slice rest = buf_slice(&paths); (path = slice_next_string(&rest));) {
        add_target(targets, path, "git");
        add_links(targets, path, "git");
    }
    return buf_check(&paths, "the list of paths in git's settings", err);
}

static const char *reader_by_way_of(const cJSON *targets, const char *root, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s/%s", root, path), *folded = name_fold(whole);
    const cJSON *target;

    cJSON_ArrayForEach(target, targets)
        if (skip_folder(folded, target->string) || skip_folder(target->string, folded))
            return target->valuestring;
    return NULL;
}

int review_changes(const char *root, const struct items *changes, cJSON *report, struct error *err)
{
    AUTO_JSON cJSON *targets = cJSON_CreateObject();

    int r = changes->count ? add_configured(targets, root, err) : 0;
    add_links(targets, root, NULL);
    for (size_t i = 0; r == 0 && i < changes->count; i++) {
        const char *path = changes->at[i].path;
        const char *who = review_reader_of(path) ?: reader_by_way_of(targets, root, path);

        if (who)
            report_add(report, "review", path, who);
    }
    return r;
}

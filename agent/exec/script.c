#include "agent/exec/script.h"

#include "agent/exec/environment.h"
#include "lib/base/fs.h"

#include <stdio.h>

#define PROGRAM_NAME_CHARACTERS LETTERS_AND_DIGITS "_./+-"

/* Built-ins and keywords that some systems also install as programs. */
static const char *const shell_words[] = {
    "alias",  "bg",    "cd",      "command", "echo", "false", "fc",   "fg",   "getopts", "hash",
    "help",   "jobs",  "kill",    "printf",  "pwd",  "read",  "test", "time", "true",    "type",
    "ulimit", "umask", "unalias", "wait",    "exit", "set",   "exec", "eval", "export",  "source",
};

/* Errs towards no: whatever could nest, or could hide a quote, counts as more than words. */
static bool is_only_words(struct slice text)
{
    char quote = 0;

    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];

        if (quote != '\'' &&
            (c == '`' || c == '\\' || (c == '$' && strchr("({['", text.data[i + 1]))))
            return false;
        if (quote ? c == quote : c == '\'' || c == '"')
            quote = (char)(quote ? '\0' : c);
        else if (!quote && strchr(";&|()<>#\n", c))
            return false;
    }
    return !quote;
}

bool script_is_one_program(const char *script, char *const *envp)
{
    size_t len = strspn(script, PROGRAM_NAME_CHARACTERS);
    char name[NAME_MAX + 1], path[PATH_MAX];

    if (!len || *script == '-' || !strchr(" \n", script[len]) ||
        !slice_copy(SLICE(script, len), name, sizeof(name)))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(shell_words); i++)
        if (streq(name, shell_words[i]))
            return false;

    /* Either of these can define a function of that name. */
    for (char *const *entry = envp; *entry; entry++)
        if (skip_prefix(*entry, "BASH_FUNC_") || skip_prefix(*entry, "BASH_ENV="))
            return false;
    return is_only_words(slice_trim(slice_of(script))) && environment_which(envp, name, path);
}

int script_write(int fd, const char *script, int number, char *const *envp)
{
    bool bash = environment_shell_is_bash();
    AUTO_BUF struct buf text = {0};

    if (!bash)
        buf_printf(&text, "exec %d<&-; ", number);
    if (script_is_one_program(script, envp))
        buf_puts(&text, "exec ");

    /* Bash reads up to the NUL, into the variable where -c would have left the script. */
    int r = buf_append(&text, SLICE(script, strlen(script) + bash))
                ?: fd_write_all(fd, buf_slice(&text));
    lseek(fd, 0, SEEK_SET);
    return r;
}

void script_command_init(struct script_command *command, int number, int gate)
{
    bool bash = environment_shell_is_bash();
    char wait[sizeof(command->loader) / 4] = "";

    *command = (struct script_command){.argv = {bash ? "bash" : "sh", "-c", command->loader}};
    if (gate >= 0)
        snprintf(wait, sizeof(wait), "read -u %d _; exec %d<&-; SECONDS=0; ", gate, gate);
    if (bash)
        snprintf(command->loader, sizeof(command->loader),
                 "%sIFS= read -rd '' -u %d BASH_EXECUTION_STRING; exec %d<&-; "
                 "eval -- \"$BASH_EXECUTION_STRING\"",
                 wait, number, number);
    else
        snprintf(command->loader, sizeof(command->loader), ". /proc/self/fd/%d", number);
}

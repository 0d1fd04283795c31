/*
 * Command lines. One constant descriptor per verb gives its parsing, its help, its entry in the
 * manual, its completions and its handler. The exit status is 0, 1 for a failure, or 2 for misuse.
 */
#pragma once

#include "lib/json/json.h"

#define CLI_OPTIONS_MAX 96
#define CLI_DEPTH_MAX 4 /* verbs within groups, counting the program */

/* A handler that fails with this errno is reported as misuse. */
#define CLI_EUSAGE EDOM

struct cli_option {
    const char *name;
    const char *value; /* what its value is called in help; NULL for a switch */
    const char *help;  /* NULL keeps it out of help */
    char letter;
};
#define CLI_OPTIONS(...) ((const struct cli_option[]){__VA_ARGS__, {0}})
#define CLI_OPTION_JSON                                                                            \
    {                                                                                              \
        "json", NULL, "print JSON, for scripts", 0                                                 \
    }

struct cli;

struct cli_verb {
    const char *name;
    const char *alias;
    const char *operands; /* as in the usage line, which also says how many it takes */
    const char *summary;
    const char *example;
    const struct cli_option *options; /* a group's options apply to every verb in it */
    bool hidden;                      /* for programs: not in help, the manual or completions */

    /* Runs in a fiber. Returns an exit status, or fails by the error rule. */
    int (*run)(const struct cli *cli, struct error *err);
    const struct cli_verb *const *verbs; /* in place of `run`, for a group */
};
#define CLI_VERBS(...) ((const struct cli_verb *const[]){__VA_ARGS__, NULL})

struct cli_given {
    const char *name, *value;
};

struct cli {
    const struct cli_verb *verb;
    char **operands; /* ends with NULL */
    int operand_count;
    struct cli_given *given; /* the options in order, ending with a zeroed entry */
    const struct cli_verb *path[CLI_DEPTH_MAX]; /* from the program to the verb */
    size_t depth;
    const struct cli_option *options[CLI_OPTIONS_MAX + 1]; /* of the path, ending with NULL */
    bool unfinished; /* it is still being typed, so an unknown option is passed over */
    const struct cli_option *awaiting; /* one that ends the line without its value */
};

int cli_main(const struct cli_verb *program, int argc, char **argv);

/* For completion. Zero `cli` but for `unfinished`, and free cli->given, also after a failure. */
int cli_parse(const struct cli_verb *program, int argc, char **argv, struct cli *cli,
              struct error *err);

/* An option's last value; "" for a switch that is set; for "--", the operand after it; or NULL. */
const char *cli_option(const struct cli *cli, const char *name);

/* Writes to standard output. If that is a terminal, control codes are masked, since much of what
 * is printed comes from inside a workstation. */
int cli_print(struct slice text, struct error *err);
int cli_printf(struct error *err, const char *format, ...) PRINTF(2);
int cli_print_json(const cJSON *value, struct error *err);

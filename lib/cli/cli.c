#include "lib/cli/cli.h"

#include "lib/base/fs.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/base/version.h"
#include "lib/io/fiber.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>

#define EXIT_MISUSE 2
#define FIRST_LONG_OPTION 256 /* getopt's codes, past every letter */

static const struct cli_option standard_options[] = {
    {"help", NULL, "show this help", 'h'}, {"version", NULL, "show the version", 0}, {0}};

static void print_path(FILE *out, const struct cli *cli)
{
    for (size_t i = 0; i < cli->depth; i++)
        fprintf(out, "%s%s", i ? " " : "", cli->path[i]->name);
}

static void print_option(FILE *out, const struct cli_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'};
    AUTO_FREE char *form = xasprintf("%s %s", option->name, option->value ?: "");

    if (option->help)
        fprintf(out, "  %3s --%-24s %s\n", option->letter ? letter : "", form, option->help);
}

static void print_help(FILE *out, const struct cli *cli)
{
    const struct cli_verb *verb = cli->verb;

    fputs("Usage: ", out);
    print_path(out, cli);
    fprintf(out, " %s[OPTIONS] %s\n\n%s\n", verb->verbs ? "COMMAND " : "", verb->operands ?: "",
            verb->summary);
    if (verb->verbs)
        fputs("\nCommands:\n", out);
    for (const struct cli_verb *const *sub = verb->verbs; sub && *sub; sub++)
        if (!(*sub)->hidden)
            fprintf(out, "  %-12s %.*s\n", (*sub)->name, (int)strcspn((*sub)->summary, "\n"),
                    (*sub)->summary);
    fputs("\nOptions:\n", out);
    for (const struct cli_option *option = verb->options; option && option->name; option++)
        print_option(out, option);
    print_option(out, &standard_options[0]);
    if (verb->example)
        fprintf(out, "\nExample:\n  %s\n", verb->example);
}

/* What getopt_long needs to know of cli->options. */
struct option_table {
    struct option longs[CLI_OPTIONS_MAX + 1];
    char letters[2 * CLI_OPTIONS_MAX + 3];
    size_t count;
};

static void add_options(struct cli *cli, struct option_table *table,
                        const struct cli_option *options)
{
    for (const struct cli_option *option = options; option && option->name; option++) {
        size_t end = strlen(table->letters);

        assert(table->count < CLI_OPTIONS_MAX);
        cli->options[table->count] = option;
        table->longs[table->count] = (struct option){option->name, option->value != NULL, NULL,
                                                     FIRST_LONG_OPTION + (int)table->count};
        table->count++;
        if (option->letter)
            memcpy(table->letters + end, (char[]){option->letter, option->value ? ':' : '\0'}, 2);
    }
}

static const struct cli_option *option_for(const struct cli *cli, int code)
{
    for (int i = 0; cli->options[i]; i++)
        if (code == FIRST_LONG_OPTION + i || code == cli->options[i]->letter)
            return cli->options[i];
    return NULL;
}

/* Takes the options out of cli->operands. A group's options end at the name of its verb. */
static int parse_options(struct cli *cli, struct error *err)
{
    struct option_table table = {0};
    struct cli_given *given = cli->given;
    char **argv = cli->operands;

    snprintf(table.letters, sizeof(table.letters), "%s:", cli->verb->verbs ? "+" : "");
    for (size_t i = cli->depth; i > 0; i--)
        add_options(cli, &table, cli->path[i - 1]->options);
    add_options(cli, &table, standard_options);
    while (given->name)
        given++;

    /* Found now, since getopt moves the other operands behind the dashes too. */
    int dashes = 1;
    while (dashes < cli->operand_count && !streq(argv[dashes], "--"))
        dashes++;
    if (!cli->verb->verbs && dashes + 1 < cli->operand_count)
        *given++ = (struct cli_given){"--", argv[dashes + 1]};

    optind = 0;
    for (int code;
         (code = getopt_long(cli->operand_count, argv, table.letters, table.longs, NULL)) != -1;) {
        const struct cli_option *option = option_for(cli, code);

        if (code == ':') {
            cli->awaiting = option_for(cli, optopt);
            return error_set(err, CLI_EUSAGE, "%s needs a value", argv[optind - 1]);
        }
        if (option)
            *given++ = (struct cli_given){option->name, option->value ? optarg : ""};
        else if (!cli->unfinished && optopt && optopt < FIRST_LONG_OPTION)
            return error_set(err, CLI_EUSAGE, "unknown option -%c", optopt);
        else if (!cli->unfinished)
            return error_set(err, CLI_EUSAGE, "unknown option %s", argv[optind - 1]);
    }
    cli->operands += optind;
    cli->operand_count -= optind;
    return 0;
}

static int descend(struct cli *cli, const char *name, struct error *err)
{
    struct suggestion nearest = {.wanted = name};

    assert(cli->depth < CLI_DEPTH_MAX);
    for (const struct cli_verb *const *verb = cli->verb->verbs; *verb; verb++) {
        if (streq((*verb)->name, name) || streq((*verb)->alias, name)) {
            cli->verb = cli->path[cli->depth++] = *verb;
            return 0;
        }
        if (!(*verb)->hidden)
            suggest_offer(&nearest, (*verb)->name);
    }
    return error_set(err, CLI_EUSAGE, "unknown command \"%s\"; did you mean \"%s\"?", name,
                     nearest.best);
}

int cli_parse(const struct cli_verb *program, int argc, char **argv, struct cli *cli,
              struct error *err)
{
    /* Each option takes at least one character of the command line. */
    size_t most_options = 1;
    for (int i = 0; i < argc; i++)
        most_options += argv[i][0] == '-' ? strlen(argv[i]) : 0;

    *cli = (struct cli){program,
                        argv,
                        argc,
                        xcalloc(most_options, sizeof(*cli->given)),
                        .path = {program},
                        .depth = 1,
                        .unfinished = cli->unfinished};
    int r = parse_options(cli, err);
    while (r == 0 && cli->verb->verbs && cli->operand_count > 0)
        r = descend(cli, cli->operands[0], err) ?: parse_options(cli, err);
    return r;
}

/* By a usage line such as "NAME [-- ARGUMENT...]". Of several between bars, the first counts. */
static int check_operands(const struct cli *cli, struct error *err)
{
    struct slice rest = slice_of(cli->verb->operands), word;
    int least = 0, most = 0;

    while (slice_split(&rest, ' ', &word) && !slice_is(word, "|")) {
        if (slice_is(word, "--"))
            continue;
        least += !slice_starts_with(word, "[") && !slice_ends_with(word, "]");
        most += slice_contains(word, "...") ? cli->operand_count : 1;
    }
    if (cli->operand_count < least)
        return error_set(err, CLI_EUSAGE, "expected %s", cli->verb->operands);
    if (cli->operand_count > most)
        return error_set(err, CLI_EUSAGE, "unexpected \"%s\"", cli->operands[most]);
    return 0;
}

static int run_verb(const struct cli *cli, struct error *err)
{
    bool help = cli_option(cli, "help");

    if (cli_option(cli, "version")) {
        printf("%s %s\n", cli->path[0]->name, BERTH_VERSION);
        return 0;
    }
    if (help || !cli->verb->run) {
        print_help(help ? stdout : stderr, cli);
        return help ? 0 : EXIT_MISUSE;
    }
    return check_operands(cli, err) ?: cli->verb->run(cli, err);
}

static int run_program(void *argument)
{
    struct cli *cli = argument;
    struct error err = {""};

    int r =
        cli_parse(cli->verb, cli->operand_count, cli->operands, cli, &err) ?: run_verb(cli, &err);
    free(cli->given);
    if (r >= 0)
        return r;

    utf8_mask_controls(err.message, strlen(err.message), "\n");
    print_path(stderr, cli);
    fprintf(stderr, ": %s\n", err.message);
    if (r != -CLI_EUSAGE)
        return EXIT_FAILURE;
    fputs("Try '", stderr);
    print_path(stderr, cli);
    fputs(" --help'.\n", stderr);
    return EXIT_MISUSE;
}

int cli_main(const struct cli_verb *program, int argc, char **argv)
{
    return fiber_main(run_program, &(struct cli){program, argv, .operand_count = argc});
}

const char *cli_option(const struct cli *cli, const char *name)
{
    const char *value = NULL;

    for (const struct cli_given *given = cli->given; given->name; given++)
        if (streq(given->name, name))
            value = given->value;
    return value;
}

int cli_print(struct slice text, struct error *err)
{
    AUTO_BUF struct buf shown = {0};

    if (isatty(STDOUT_FILENO) && buf_append(&shown, text) == 0) {
        utf8_mask_controls(shown.data, shown.len, "\n\t");
        text = buf_slice(&shown);
    }
    int r = fd_write_all(STDOUT_FILENO, text);
    return r < 0 ? error_sys(err, r, "cannot write to standard output") : 0;
}

int cli_printf(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    return cli_print(slice_of(text), err);
}

int cli_print_json(const cJSON *value, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, value);
    buf_putc(&text, '\n');
    return buf_check(&text, "the output", err) ?: cli_print(buf_slice(&text), err);
}

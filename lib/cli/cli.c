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

/* The way from the program to the verb that was named. */
struct invocation {
    const struct cli_verb *path[CLI_DEPTH_MAX];
    size_t depth;
    struct cli cli;
    bool help, version;
};

static const struct cli_verb *current(const struct invocation *invocation)
{
    return invocation->path[invocation->depth - 1];
}

static void print_path(FILE *out, const struct invocation *invocation)
{
    for (size_t i = 0; i < invocation->depth; i++)
        fprintf(out, "%s%s", i ? " " : "", invocation->path[i]->name);
}

static void print_option(FILE *out, const struct cli_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'};
    AUTO_FREE char *form = xasprintf("%s %s", option->name, option->value ?: "");

    if (option->help)
        fprintf(out, "  %3s --%-24s %s\n", option->letter ? letter : "", form, option->help);
}

static void print_help(FILE *out, const struct invocation *invocation)
{
    const struct cli_verb *verb = current(invocation);

    fputs("Usage: ", out);
    print_path(out, invocation);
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
    print_option(out, &(struct cli_option){"help", NULL, "show this help", 'h'});
    if (verb->example)
        fprintf(out, "\nExample:\n  %s\n", verb->example);
}

/* What getopt_long needs to know of every option on the path. */
struct option_table {
    const struct cli_option *options[CLI_OPTIONS_MAX];
    struct option longs[CLI_OPTIONS_MAX + 1];
    char letters[2 * CLI_OPTIONS_MAX + 3];
    size_t count;
};

static void add_options(struct option_table *table, const struct cli_option *options)
{
    for (const struct cli_option *option = options; option && option->name; option++) {
        size_t end = strlen(table->letters);

        assert(table->count < CLI_OPTIONS_MAX);
        table->options[table->count] = option;
        table->longs[table->count] = (struct option){option->name, option->value != NULL, NULL,
                                                     FIRST_LONG_OPTION + (int)table->count};
        table->count++;
        if (option->letter)
            memcpy(table->letters + end, (char[]){option->letter, option->value ? ':' : '\0'}, 2);
    }
}

static const struct cli_option *option_for(const struct option_table *table, int code)
{
    for (size_t i = 0; i < table->count; i++)
        if (code == table->longs[i].val || code == table->options[i]->letter)
            return table->options[i];
    return NULL;
}

/* Leaves the operands in invocation->cli. A group's options end at the name of its verb. */
static int parse_options(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    struct option_table table = {0};
    struct cli_given *given = invocation->cli.given;
    const struct cli_option *standard = CLI_OPTIONS({"help", .letter = 'h'}, {.name = "version"});

    snprintf(table.letters, sizeof(table.letters), "%s:", current(invocation)->verbs ? "+" : "");
    for (size_t i = invocation->depth; i > 0; i--)
        add_options(&table, invocation->path[i - 1]->options);
    add_options(&table, standard);
    while (given->name)
        given++;

    optind = 0;
    for (int code; (code = getopt_long(argc, argv, table.letters, table.longs, NULL)) != -1;) {
        const struct cli_option *option = option_for(&table, code);

        if (code == ':')
            return error_set(err, CLI_EUSAGE, "%s needs a value", argv[optind - 1]);
        if (!option && optopt && optopt < FIRST_LONG_OPTION)
            return error_set(err, CLI_EUSAGE, "unknown option -%c", optopt);
        if (!option)
            return error_set(err, CLI_EUSAGE, "unknown option %s", argv[optind - 1]);
        invocation->help |= option == &standard[0];
        invocation->version |= option == &standard[1];
        *given++ = (struct cli_given){option->name, option->value ? optarg : ""};
    }
    invocation->cli.operands = argv + optind;
    invocation->cli.operand_count = argc - optind;
    return 0;
}

const struct cli_verb *cli_find_verb(const struct cli_verb *group, const char *name)
{
    for (const struct cli_verb *const *verb = group->verbs; *verb; verb++)
        if (streq((*verb)->name, name) || streq((*verb)->alias, name))
            return *verb;
    return NULL;
}

static int descend(struct invocation *invocation, const char *name, struct error *err)
{
    const struct cli_verb *found = cli_find_verb(current(invocation), name);
    struct suggestion nearest = {.wanted = name};

    if (found) {
        assert(invocation->depth < CLI_DEPTH_MAX);
        invocation->cli.verb = invocation->path[invocation->depth++] = found;
        return 0;
    }
    for (const struct cli_verb *const *verb = current(invocation)->verbs; *verb; verb++)
        if (!(*verb)->hidden)
            suggest_offer(&nearest, (*verb)->name);
    return error_set(err, CLI_EUSAGE, "unknown command \"%s\"; did you mean \"%s\"?", name,
                     nearest.best);
}

static int parse(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    const struct cli *cli = &invocation->cli;

    int r = parse_options(invocation, argc, argv, err);
    while (r == 0 && current(invocation)->verbs && cli->operand_count > 0)
        r = descend(invocation, cli->operands[0], err)
                ?: parse_options(invocation, cli->operand_count, cli->operands, err);
    return r;
}

static int run_verb(const struct invocation *invocation, struct error *err)
{
    const struct cli_verb *verb = current(invocation);
    const struct cli *cli = &invocation->cli;

    if (invocation->version) {
        printf("%s %s\n", invocation->path[0]->name, BERTH_VERSION);
        return 0;
    }
    if (invocation->help || !verb->run) {
        print_help(invocation->help ? stdout : stderr, invocation);
        return invocation->help ? 0 : EXIT_MISUSE;
    }
    if (cli->operand_count < verb->min_operands)
        return error_set(err, CLI_EUSAGE, "expected %s", verb->operands);
    if (verb->max_operands != CLI_ANY_NUMBER && cli->operand_count > verb->max_operands)
        return error_set(err, CLI_EUSAGE, "unexpected \"%s\"", cli->operands[verb->max_operands]);
    return verb->run(cli, err);
}

static int run_program(void *argument)
{
    struct invocation *invocation = argument;
    struct error err = {""};

    int r = parse(invocation, invocation->cli.operand_count, invocation->cli.operands, &err)
                ?: run_verb(invocation, &err);
    if (r >= 0)
        return r;

    utf8_mask_controls(err.message, strlen(err.message), "\n");
    print_path(stderr, invocation);
    fprintf(stderr, ": %s\n", err.message);
    if (r != -CLI_EUSAGE)
        return EXIT_FAILURE;
    fputs("Try '", stderr);
    print_path(stderr, invocation);
    fputs(" --help'.\n", stderr);
    return EXIT_MISUSE;
}

int cli_main(const struct cli_verb *program, int argc, char **argv)
{
    /* Each option takes at least one character of the command line. */
    size_t most_options = 1;
    for (int i = 0; i < argc; i++)
        most_options += argv[i][0] == '-' ? strlen(argv[i]) : 0;

    AUTO_FREE struct cli_given *given = xcalloc(most_options, sizeof(*given));
    struct invocation invocation = {
        .path = {program}, .depth = 1, .cli = {program, argv, argc, given, program}};
    return fiber_main(run_program, &invocation);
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

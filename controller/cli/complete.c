/*
 * `berth complete`, which the scripts in packaging/completions call with the words of a command
 * line, the last being the one at the cursor. Each line of the answer is a candidate, a tab and a
 * description. An answer of ":files" or ":folders" leaves the work to the shell.
 */
#include "controller/base/record.h"
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/base/utf8.h"

#define CONTROLLER_TIMEOUT_MS 2000

/* What a placeholder in a descriptor stands for. */
static const struct source {
    const char *placeholder;
    const char *group;          /* only within this group of verbs */
    const char *shell;          /* the shell finds them */
    const char *const *choices; /* a fixed list */
    const char *tool;           /* the names that this tool lists */
    const char *method;         /* the names under "tools" in this method's result */
} sources[] = {
    {"FILE", .shell = ":files"},
    {"PATH", .shell = ":files"},
    {"PROGRAM", .shell = ":files"},
    {"SOURCE", .shell = ":files"},
    {"DESTINATION", .shell = ":files"},
    {"FOLDER", "workspace", .shell = ":folders"},
    {"FOLDER", "mcp", .shell = ":folders"},
    {"FOLDER", "run", .shell = ":folders"},
    {"PROFILE", .choices = profile_names},
    {"NETWORK", .choices = network_names},
    {"WORKSPACE", .tool = "admin_list"},
    {"CLIENT", .tool = "admin_token_list"},
    {"IMAGE", .tool = "image_list"},
    {"NAME", "mcp", .tool = "mcp_list"},
    {"TOOL", .method = "tools/list"},
};

struct completion {
    struct cli line;   /* what precedes the cursor's word */
    struct slice kept; /* the word's "--option=" */
    const char *begun; /* the rest of it */
    struct buf answer;
};

static void put_field(struct buf *answer, struct slice field, char ending)
{
    if (field.len && buf_append(answer, field) == 0)
        utf8_mask_controls(answer->data + answer->len - field.len, field.len, "");
    buf_putc(answer, ending);
}

static void offer(struct completion *completion, struct slice word, const char *description)
{
    if (!slice_starts_with(word, completion->begun))
        return;
    buf_append(&completion->answer, completion->kept);
    put_field(&completion->answer, word, '\t');
    put_field(&completion->answer, SLICE(description, strcspn(description ?: "", "\n")), '\n');
}

/* Pressing Tab starts no controller, and waits for none that is stuck. */
static void offer_from_controller(struct completion *completion, const struct source *source)
{
    SCOPED_TIMEOUT(CONTROLLER_TIMEOUT_MS);
    AUTO_STREAM struct stream *daemon = NULL;
    AUTO_JSON cJSON *result = NULL;
    const cJSON *each;

    /* Only an assistant's session lists tools. */
    struct client_session session = {.as_it_is = true, .is_assistant = source->method != NULL};
    if (client_connect(&completion->line, &session, &daemon, IGNORE_ERROR) < 0)
        return;
    if (source->tool)
        rpc_call_tool(daemon, source->tool, NULL, NULL, &result, IGNORE_ERROR);
    else
        rpc_call(daemon, source->method, NULL, &result, IGNORE_ERROR);

    const cJSON *list = source->tool ? result : json_get(result, "tools");
    cJSON_ArrayForEach(each, list)
        offer(completion, slice_of(json_get_string(each, "name")), NULL);
}

/* A word that stands for itself, where a placeholder is in capitals. */
static bool is_literal(struct slice word)
{
    for (size_t i = 0; i < word.len; i++)
        if (word.data[i] >= 'A' && word.data[i] <= 'Z')
            return false;
    return !slice_starts_with(word, "-");
}

/* `form` is a placeholder or a literal, or several between bars. */
static void offer_values(struct completion *completion, struct slice form)
{
    const char *group = completion->line.depth > 1 ? completion->line.path[1]->name : NULL;
    struct slice word;

    while (slice_split(&form, '|', &word)) {
        if (is_literal(word))
            offer(completion, word, NULL);
        for (const struct source *source = sources; source < sources + ARRAY_SIZE(sources);
             source++) {
            if (!slice_is(word, source->placeholder) ||
                (source->group && !streq(source->group, group)))
                continue;
            if (source->shell)
                buf_printf(&completion->answer, "%s\n", source->shell);
            else if (source->choices)
                for (const char *const *choice = source->choices; *choice; choice++)
                    offer(completion, slice_of(*choice), NULL);
            else
                offer_from_controller(completion, source);
        }
    }
}

/* Walks a usage line such as "[login] NAME | rm NAME" beside the operands given so far. */
static void offer_operand(struct completion *completion, struct slice usage)
{
    char **given = completion->line.operands;
    bool applies = true;
    struct slice part;

    while (slice_split(&usage, ' ', &part)) {
        bool optional = slice_eat(&part, "[");

        part.len -= slice_ends_with(part, "]");
        bool word = is_literal(part) && !memchr(part.data, '|', part.len);
        if (slice_is(part, "|")) {
            given = completion->line.operands;
            applies = true;
        } else if (applies && !*given) {
            offer_values(completion, part);
            applies = word && optional;
        } else if (applies && (!word || slice_is(part, *given))) {
            given++;
        } else {
            applies &= optional;
        }
    }
}

static void offer_options(struct completion *completion)
{
    for (const struct cli_option **option = completion->line.options; *option; option++) {
        AUTO_FREE char *flag = xasprintf("--%s", (*option)->name);

        if ((*option)->help)
            offer(completion, slice_of(flag), (*option)->help);
    }
}

/* For a word such as "--name=value". */
static void offer_attached_values(struct completion *completion, const char *word)
{
    struct slice name = SLICE(word, strcspn(word, "="));

    completion->kept = SLICE(word, name.len + 1);
    completion->begun = word + completion->kept.len;
    slice_eat(&name, "--");
    for (const struct cli_option **option = completion->line.options; *option; option++) {
        if (slice_is(name, (*option)->name)) {
            offer_values(completion, slice_of((*option)->value));
            return;
        }
    }
}

static void offer_for(struct completion *completion, const char *word, bool is_option)
{
    const struct cli_verb *verb = completion->line.verb;

    if (completion->line.awaiting)
        offer_values(completion, slice_of(completion->line.awaiting->value));
    else if (is_option && strchr(word, '='))
        offer_attached_values(completion, word);
    else if (is_option)
        offer_options(completion);
    else if (!verb->verbs)
        offer_operand(completion, slice_of(verb->operands));
    else
        for (const struct cli_verb *const *sub = verb->verbs; *sub; sub++)
            if (!(*sub)->hidden)
                offer(completion, slice_of((*sub)->name), (*sub)->summary);
}

static int run_complete(const struct cli *cli, struct error *err)
{
    int count = cli->operand_count;
    AUTO_FREE char **argv = xcalloc((size_t)count + 1, sizeof(*argv));
    const char *word = cli->operands[count - 1];
    struct completion completion = {.line.unfinished = true, .begun = word};
    bool is_option = word[0] == '-';

    /* The line as the program would be given it, without the last word. */
    argv[0] = (char *)cli->path[0]->name;
    for (int i = 1; i < count; i++) {
        argv[i] = cli->operands[i - 1];
        is_option &= !streq(argv[i], "--");
    }
    if (cli_parse(cli->path[0], count, argv, &completion.line, err) == 0 ||
        completion.line.awaiting)
        offer_for(&completion, word, is_option);
    int r = cli_print(buf_slice(&completion.answer), err);
    buf_free(&completion.answer);
    free(completion.line.given);
    return r;
}

const struct cli_verb complete_verb = {
    .name = "complete",
    .operands = "-- WORD...",
    .summary = "Print what the last word of a command line could become.",
    .example = "berth complete -- workspace re",
    .hidden = true,
    .run = run_complete,
};

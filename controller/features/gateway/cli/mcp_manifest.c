/* server.json, the MCP registry's description of how to run a server. */
#include "controller/backend/backend.h"
#include "controller/base/fetch.h"
#include "controller/base/secrets.h"
#include "controller/base/settings.h"
#include "controller/client/prompt.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/jsonc.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"

#define MANIFEST_MAX (1 * MIB)
#define KEY_STEM_MAX 52
#define IMPLIED_ARGUMENTS "run,-i,--interactive,--rm,-i true,--rm true"

static int load(const char *source, bool any_address, cJSON **manifest, struct error *err)
{
    if (!strstr(source, "://"))
        return jsonc_load(source, MANIFEST_MAX, manifest, err);
    int status =
        fetch_json(&(struct fetch){"GET", source, .any_address = any_address}, manifest, err);
    http_client_close();
    if (status >= 0 && (status != 200 || !*manifest))
        return error_set(err, ENOENT, "it answered HTTP %d with no JSON object", status);
    return MIN(status, 0);
}

/* Listings write `"default": 8080` too, where the schema wants a string. */
static void quote_scalars(cJSON *tree, const char *key)
{
    cJSON *scalar = json_get(tree, key), *each;
    AUTO_BUF struct buf text = {0};

    if ((cJSON_IsNumber(scalar) || cJSON_IsBool(scalar)) && json_print(&text, scalar) == 0)
        json_set_text(tree, key, buf_slice(&text));
    cJSON_ArrayForEach(each, tree)
        quote_scalars(each, key);
}

static const char *preset_of(const cJSON *input)
{
    return json_get_string(input, "value") ?: json_get_string(input, "default");
}

static bool is_secret(const cJSON *input, const char *name)
{
    return json_get_bool(input, "isSecret", false) ||
           credential_is_named(slice_of(name), slice_of(preset_of(input) ?: name));
}

/* Two inputs share a placeholder only if they are described alike. */
static void add_question(struct buf *out, cJSON *questions, const cJSON *input, const char *name)
{
    AUTO_FREE char *stem =
        template_make_name(slice_head(slice_of(*name ? name : "value"), KEY_STEM_MAX));
    AUTO_FREE char *key = xstrdup(stem);
    cJSON *question = JSON_OF({"description", json_string(json_get_string(input, "description"))},
                              {"secret", json_bool(is_secret(input, name))});

    for (unsigned n = 2;
         json_get(questions, key) && !cJSON_Compare(json_get(questions, key), question, true);
         n++) {
        free(key);
        key = xasprintf("%s-%u", stem, n);
    }
    json_set(questions, key, question);
    template_add_placeholder(out, key);
}

/* Appends its value, or a placeholder. False if it has no value, and needs none. */
static bool add_input(struct buf *out, cJSON *questions, const cJSON *input, const char *name,
                      bool required)
{
    if (preset_of(input) && !is_secret(input, name))
        template_add_text(out, slice_of(preset_of(input)));
    else if (required)
        add_question(out, questions, input, name);
    else
        return false;
    return true;
}

/* The variable whose {name} begins `text`, or NULL. */
static const cJSON *variable_at(const cJSON *variables, struct slice text)
{
    const cJSON *variable;

    cJSON_ArrayForEach(variable, variables) {
        struct slice rest = text;

        if (variable->string && slice_eat(&rest, "{") && slice_eat(&rest, variable->string) &&
            slice_eat(&rest, "}"))
            break;
    }
    return variable;
}

/* The same for a text with an input's `variables` in it. */
static bool add_text(struct buf *out, cJSON *questions, const cJSON *input, struct slice text)
{
    while (text.len) {
        const cJSON *variable = variable_at(json_get(input, "variables"), text);

        if (!variable)
            template_add_text(out, slice_head(text, 1));
        else if (!add_input(out, questions, variable, variable->string,
                            json_get_bool(input, "isRequired", false) ||
                                json_get_bool(variable, "isRequired", true)))
            return false;
        text = slice_skip(text, variable ? strlen(variable->string) + strlen("{}") : 1);
    }
    return true;
}

/* For the caller to free; NULL if it is optional, and has no value. */
static char *template_for(cJSON *questions, const cJSON *input, const char *name)
{
    const char *value = json_get_string(input, "value");
    AUTO_BUF struct buf out = {0};

    if (value && cJSON_GetArraySize(json_get(input, "variables"))
            ? add_text(&out, questions, input, slice_of(value))
            : add_input(&out, questions, input, name,
                        json_get_bool(input, "isRequired", is_secret(input, name))))
        return xstrdup(buf_string(&out));
    log_line("the listing's optional %.*s is left out", SLICE_ARG(slice_of(name)));
    return NULL;
}

static void take_variable(const struct mcp_draft *draft, const cJSON *input, const char *name)
{
    AUTO_FREE char *value = template_for(draft->questions, input, name);

    if (value)
        json_set_string(mcp_spec_map(draft->spec, "env"), name, value);
}

static bool lists_variable(const cJSON *package, const char *name)
{
    const cJSON *input;

    cJSON_ArrayForEach(input, json_get(package, "environmentVariables"))
        if (streq(json_get_string(input, "name"), name))
            return true;
    return false;
}

/* To Docker, a NAME alone means the caller's variable. A listing does not get the owner's. */
static void take_assignment(const struct mcp_draft *draft, const cJSON *package,
                            const cJSON *argument, const char *assignment)
{
    AUTO_FREE char *name = xasprintf("%.*s", (int)strcspn(assignment, "="), assignment);
    AUTO_JSON cJSON *input = cJSON_Duplicate(argument, true);
    const char *value = strchr(assignment, '=');

    if (!value && lists_variable(package, name))
        return;
    json_set_string(input, "value", value ? value + 1 : NULL);
    json_set_string(input, "default", NULL);
    if (!value)
        json_set_bool(input, "isRequired", json_get_bool(argument, "isRequired", true));
    take_variable(draft, input, name);
}

/* An argument as one would type it, whether it is named or positional. The caller frees it. */
static char *spell(const cJSON *argument)
{
    const char *name = json_get_string(argument, "name"), *value = preset_of(argument);

    return xasprintf("%s%s%s", name ?: "", name && value ? " " : "", value ?: "");
}

/* Only -e is taken, since the others could ask for a mount or a privilege. */
static void take_runtime_arguments(const struct mcp_draft *draft, const cJSON *package)
{
    const cJSON *argument;
    bool follows_flag = false;

    cJSON_ArrayForEach(argument, json_get(package, "runtimeArguments")) {
        AUTO_FREE char *words = spell(argument);
        const char *assignment = follows_flag && *words != '-' ? words : skip_prefix(words, "-e ") ?: skip_prefix(words, "--env ") ?: skip_prefix(words, "--env=");

        follows_flag = streq(words, "-e") || streq(words, "--env");
        if (follows_flag && json_get_string(argument, "valueHint"))
            assignment = json_get_string(argument, "valueHint");
        if (assignment)
            take_assignment(draft, package, argument, assignment);
        else if (!follows_flag && !settings_list_has(IMPLIED_ARGUMENTS, words))
            log_line("the listing's runtime argument %.*s is ignored; only -e is taken",
                     SLICE_ARG(slice_of(words)));
    }
}

static void take_inputs(const struct mcp_draft *draft, const cJSON *package)
{
    const cJSON *input;

    cJSON_ArrayForEach(input, json_get(package, "environmentVariables"))
        take_variable(draft, input, json_get_string(input, "name") ?: "");
    take_runtime_arguments(draft, package);
    cJSON_ArrayForEach(input, json_get(package, "packageArguments")) {
        const char *flag = json_get_string(input, "name");
        const char *key = json_get_string(input, "valueHint") ?: flag ?: "argument";
        AUTO_FREE char *value = template_for(draft->questions, input, key + strspn(key, "-"));

        if (value && flag)
            json_append_string(mcp_spec_arguments(draft->spec), flag);
        if (value)
            json_append_string(mcp_spec_arguments(draft->spec), value);
    }
}

int mcp_read_manifest(const char *source, bool any_address, const struct mcp_draft *draft,
                      struct error *err)
{
    AUTO_JSON cJSON *document = NULL;
    const cJSON *package;

    int r = load(source, any_address, &document, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read the server.json at %s", source);

    quote_scalars(document, "value");
    quote_scalars(document, "default");
    const cJSON *manifest = json_get(document, "server") ?: document; /* as a registry wraps it */
    cJSON_ArrayForEach(package, json_get(manifest, "packages")) {
        const char *transport = json_get_string(json_get(package, "transport"), "type") ?: "stdio";
        const char *image = json_get_string(package, "identifier");
        const char *version = json_get_string(package, "version");

        if (!image || !streq(json_get_string(package, "registryType"), "oci") ||
            !streq(transport, "stdio"))
            continue;
        bool untagged = version && !backend_image_has_tag(image);
        json_set_format(draft->spec, "image", "%s%s%s", image, untagged ? ":" : "",
                        untagged ? version : "");
        if (json_get_string(manifest, "description"))
            json_set_string(draft->spec, "description", json_get_string(manifest, "description"));
        take_inputs(draft, package);
        return 0;
    }
    return error_set(
        err, ENOENT,
        "%s has no OCI package that speaks stdio; use --command, or --url without --local", source);
}

static int ask(const cJSON *input, cJSON *values, struct error *err)
{
    const char *description = json_get_string(input, "description");
    bool secret = json_get_bool(input, "secret", true);
    AUTO_BUF struct buf typed = BUF_LIMITED(SECRET_VALUE_MAX);
    AUTO_FREE char *prompt = xasprintf("%s%s: ", input->string, secret ? " (not shown)" : "");

    if (description)
        log_line("%s: %.*s", input->string, SLICE_ARG(slice_of(description)));
    int r = prompt_read(prompt, secret, &typed, err);
    struct slice answer = slice_trim(buf_slice(&typed));
    if (r == 0 && !utf8_is_text(answer))
        return error_set(err, EINVAL, "%s must be UTF-8 text", input->string);
    if (r == 0 && answer.len)
        values_set(values, input->string, answer,
                   !secret && !credential_is_likely(slice_of(input->string), answer));
    return r;
}

/* What has no answer is for an assistant to set, unless that could send a secret elsewhere. */
int mcp_ask_questions(const struct cli *cli, const struct mcp_draft *draft, struct error *err)
{
    AUTO_JSON cJSON *used = spec_secrets(draft->spec);
    bool has_secret = false;
    const cJSON *key;
    int r = 0;

    cJSON_ArrayForEach(key, used) {
        const cJSON *input = json_get(draft->questions, key->string);

        has_secret |= json_get_bool(input, "secret", true);
        if (r == 0 && input && mcp_may_ask(cli))
            r = ask(input, draft->values, err);
    }
    cJSON_ArrayForEach(key, used)
        if (!has_secret && !json_get(draft->values, key->string))
            json_set_string(mcp_spec_map(draft->spec, "config"), key->string, NULL);
    return r;
}

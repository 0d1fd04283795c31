#include "controller/features/gateway/spec.h"

#include "controller/base/fetch.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/features/gateway/credential.h"

#define PROTOCOL_HEADERS "host,accept,connection,content-*,transfer-encoding,last-event-id,mcp-*"

static int check_name(const char *name, struct error *err)
{
    if (!template_is_name(slice_of(name)))
        return error_set(err, EINVAL,
                         "\"%.*s\" cannot name a server; use up to %d letters, digits, dots, "
                         "dashes and underscores",
                         SLICE_ARG(slice_of(name)), TEMPLATE_NAME_MAX);
    if (strcasecmp(name, "none") == 0)
        return error_set(err, EINVAL, "the name \"%s\" is reserved; choose another", name);
    return 0;
}

const char *spec_transport(const cJSON *spec)
{
    return json_get(spec, "url") ? "http" : json_get(spec, "image") ? "container" : "stdio";
}

char *spec_endpoint(const cJSON *spec)
{
    AUTO_BUF struct buf text = {0};
    const cJSON *argument;

    buf_puts(&text, json_get_string(spec, "url")
                        ?: json_get_string(spec, "image") ?: json_get_string(spec, "command") ?: "");
    cJSON_ArrayForEach(argument, json_get(spec, "args")) {
        const char *word = json_as_string(argument) ?: "";

        buf_putc(&text, ' ');
        if (*word && !strpbrk(word, " \t\r\n\""))
            buf_puts(&text, word);
        else
            json_quote(&text, slice_of(word));
    }
    return xstrdup(buf_string(&text));
}

/* Adds the placeholders of a template, or of a list or map of them, unless they are in `except`. */
static cJSON *add_placeholders(cJSON *found, const cJSON *templates, const cJSON *except)
{
    struct slice rest = slice_of(json_as_string(templates));
    char name[TEMPLATE_NAME_MAX + 1];
    AUTO_BUF struct buf text = {0};
    const cJSON *each;

    while (template_next(&rest, &text, name))
        if (*name && !json_get(except, name))
            json_set_bool(found, name, true);
    cJSON_ArrayForEach(each, templates)
        add_placeholders(found, each, except);
    return found;
}

cJSON *spec_secrets_in(const cJSON *spec, const char *key)
{
    return add_placeholders(cJSON_CreateObject(), json_get(spec, key), json_get(spec, "config"));
}

cJSON *spec_secrets(const cJSON *spec)
{
    bool remote = json_get(spec, "url");

    return add_placeholders(spec_secrets_in(spec, remote ? "headers" : "env"),
                            json_get(spec, remote ? "url" : "args"), json_get(spec, "config"));
}

static bool is_named_credential(const cJSON *member)
{
    return credential_is_named(slice_of(member->string), slice_of(json_as_string(member)));
}

static int refuse_literal(const char *server, const char *key, const char *example,
                          struct error *err)
{
    return error_set(err, EINVAL,
                     "%s is a credential, so it must use a placeholder: write '%s%s${api-key}', "
                     "then run: berth secret set mcp:%s:api-key",
                     key, key, example, server);
}

static int check_header(const char *server, const cJSON *spec, const cJSON *header,
                        struct error *err)
{
    AUTO_JSON cJSON *secrets =
        add_placeholders(cJSON_CreateObject(), header, json_get(spec, "config"));
    AUTO_BUF struct buf trial = {0};
    const char *key = header->string;

    if (!key || !fetch_is_header_name(key) || !json_as_string(header))
        return error_set(err, EINVAL, "write a header as 'Name: value'");
    if (settings_list_has(PROTOCOL_HEADERS, key))
        return error_set(err, EINVAL, "the header %s belongs to the protocol; leave it out", key);
    if (is_named_credential(header) && !secrets->child)
        return refuse_literal(server, key, strcasecmp(key, "Authorization") ? ": " : ": Bearer ",
                              err);
    return fetch_add_header(&trial, key, slice_of(json_as_string(header)), err);
}

static int check_remote(const char *server, const cJSON *spec, struct error *err)
{
    AUTO_JSON cJSON *in_url = add_placeholders(cJSON_CreateObject(), json_get(spec, "url"), NULL);
    const char *text = json_get_string(spec, "url");
    AUTO_URL struct url url = {0};
    const cJSON *each;

    if (json_get(spec, "args") || json_get(spec, "env") || json_get(spec, "dir"))
        return error_set(err, EINVAL, "--args, --env and --dir go with --command, not with --url");

    /* An assistant's value, or one that is set later, must not choose where the rest is sent. */
    if (memchr(text, '$', url_origin_length(text)))
        return error_set(err, EINVAL, "a URL's host cannot hold a placeholder; write it out");
    cJSON_ArrayForEach(each, in_url)
        if (json_get(json_get(spec, "config"), each->string))
            return error_set(err, EINVAL, "a URL cannot hold a --config value; use a header");
    int r = url_parse(text, &url, err);
    cJSON_ArrayForEach(each, json_get(spec, "headers"))
        r = r ?: check_header(server, spec, each, err);
    return r;
}

static int check_local(const char *server, const cJSON *spec, struct error *err)
{
    const cJSON *each;

    if (json_get(spec, "headers") || json_get(spec, "clientId") || json_get(spec, "scope") ||
        json_get(spec, "authorizationServer") || json_get(spec, "callbackPort"))
        return error_set(err, EINVAL, "headers and OAuth go with a remote server; use --env");
    cJSON_ArrayForEach(each, json_get(spec, "args"))
        if (!json_as_string(each))
            return error_set(err, EINVAL, "each argument must be a string");
    cJSON_ArrayForEach(each, json_get(spec, "env")) {
        if (!template_is_name(slice_of(each->string)) || !json_as_string(each))
            return error_set(err, EINVAL, "write a variable as NAME=value");
        if (is_named_credential(each) && !strstr(json_as_string(each), "${"))
            return refuse_literal(server, each->string, "=", err);
    }
    return 0;
}

int spec_check(const char *name, const cJSON *spec, struct error *err)
{
    bool remote = json_get_string(spec, "url");
    const cJSON *declared;

    int r = check_name(name, err);
    if (r < 0)
        return r;
    if (remote + !!json_get_string(spec, "command") + !!json_get_string(spec, "image") != 1)
        return error_set(err, EINVAL, "give either --url or --command");
    cJSON_ArrayForEach(declared, json_get(spec, "config")) {
        if (!template_is_name(slice_of(declared->string)))
            return error_set(err, EINVAL, "write --config as NAME or NAME=default");
        if (is_named_credential(declared))
            return error_set(err, EINVAL,
                             "assistants see a --config default; leave that out, and run: berth "
                             "secret set mcp:%s:%s",
                             name, declared->string);
    }
    return remote ? check_remote(name, spec, err) : check_local(name, spec, err);
}

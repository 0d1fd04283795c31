/* server.json, the MCP registry's description of how to run a server. */
#include "controller/backend/backend.h"
#include "controller/cli/mcp.h"
#include "controller/gateway/fetch.h"
#include "controller/gateway/spec.h"
#include "lib/fs.h"

#define MANIFEST_MAX (1 * MIB)

static int load(const char *source, bool any_address, cJSON **manifest, struct error *err)
{
    if (!strstr(source, "://"))
        return json_load(source, MANIFEST_MAX, manifest, err);
    int status =
        fetch_json(&(struct fetch){"GET", source, .any_address = any_address}, manifest, err);
    http_client_close();
    if (status >= 0 && (status != 200 || !*manifest))
        return error_set(err, ENOENT, "it answered HTTP %d with no JSON object", status);
    return MIN(status, 0);
}

/* Its value; or a placeholder, for a secret or for what an assistant is to set; or else NULL. */
static char *template_for(cJSON *spec, const cJSON *input, const char *key)
{
    const char *value = json_get_string(input, "value") ?: json_get_string(input, "default");
    bool secret = json_get_bool(input, "isSecret", false) || spec_is_credential_variable(key);

    if (value && !secret)
        return xstrdup(value);
    if (!json_get_bool(input, "isRequired", secret))
        return NULL;
    if (!secret)
        json_set_string(mcp_spec_map(spec, "config"), key, NULL);
    return xasprintf("${%s}", key);
}

/* runtimeArguments are left out on purpose: they could ask for mounts or privileges. */
static void take_inputs(cJSON *spec, const cJSON *package)
{
    const cJSON *input;

    cJSON_ArrayForEach(input, json_get(package, "environmentVariables")) {
        const char *name = json_get_string(input, "name") ?: "";
        AUTO_FREE char *value = template_for(spec, input, name);

        if (value)
            json_set_string(mcp_spec_map(spec, "env"), name, value);
    }
    cJSON_ArrayForEach(input, json_get(package, "packageArguments")) {
        const char *flag = json_get_string(input, "name");
        const char *key = json_get_string(input, "valueHint") ?: flag ?: "argument";
        AUTO_FREE char *value = template_for(spec, input, key + strspn(key, "-"));

        if (value && flag)
            json_append_string(mcp_spec_arguments(spec), flag);
        if (value)
            json_append_string(mcp_spec_arguments(spec), value);
    }
}

int mcp_read_manifest(const char *source, bool any_address, cJSON *spec, struct error *err)
{
    AUTO_JSON cJSON *document = NULL;
    const cJSON *package;

    int r = load(source, any_address, &document, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read the server.json at %s", source);

    const cJSON *manifest = json_get(document, "server") ?: document; /* as a registry wraps it */
    cJSON_ArrayForEach(package, json_get(manifest, "packages")) {
        const char *transport = json_get_string(json_get(package, "transport"), "type") ?: "stdio";
        const char *image = json_get_string(package, "identifier");
        const char *version = json_get_string(package, "version");

        if (!image || !streq(json_get_string(package, "registryType"), "oci") ||
            !streq(transport, "stdio"))
            continue;
        bool untagged = version && !backend_image_has_tag(image);
        json_set_format(spec, "image", "%s%s%s", image, untagged ? ":" : "",
                        untagged ? version : "");
        if (json_get_string(manifest, "description"))
            json_set_string(spec, "description", json_get_string(manifest, "description"));
        take_inputs(spec, package);
        return 0;
    }
    return error_set(
        err, ENOENT,
        "%s has no OCI package that speaks stdio; use --command, or --url without --local", source);
}

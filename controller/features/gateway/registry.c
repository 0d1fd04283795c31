#include "controller/features/gateway/registry.h"

#include "controller/base/database.h"
#include "lib/base/suggest.h"

struct registration_list registrations = TAILQ_HEAD_INITIALIZER(registrations);
struct fiber_lock registry_lock;

static struct registration *enlist(const char *name, cJSON *spec)
{
    struct registration *registration = NEW(struct registration);

    registration->name = xstrdup(name);
    registration->grant_name = xasprintf("oauth:%s", name);
    registration->spec = spec;
    registration->endpoint = spec_endpoint(spec);
    registration->dynamic = json_get_bool(spec, "dynamic", false);
    registration->written = cJSON_CreateObject();
    values_extract(spec, registration->written);
    TAILQ_INSERT_TAIL(&registrations, registration, entry);
    return registration;
}

int registry_load(struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r = database_query("SELECT name, spec FROM mcp_servers ORDER BY rowid", NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        const char *name = json_get_string(row, "name");
        cJSON *spec;

        if (json_parse(slice_of(json_get_string(row, "spec")), &spec, err) < 0)
            return error_wrap(err, EINVAL, "the record of the MCP server %s is damaged", name);
        enlist(name, spec);
    }
    return r;
}

void registry_unload(void)
{
    for (struct registration *registration; (registration = TAILQ_FIRST(&registrations));) {
        TAILQ_REMOVE(&registrations, registration, entry);
        free(registration->name);
        free(registration->grant_name);
        free(registration->endpoint);
        free(registration->challenge);
        cJSON_Delete(registration->spec);
        cJSON_Delete(registration->written);
        cJSON_Delete(registration->flow);
        free(registration);
    }
}

int registry_find(const char *name, struct registration **found, struct error *err)
{
    struct suggestion nearest = {.wanted = name};
    struct registration *registration;

    REGISTRATIONS(registration) {
        if (streq(registration->name, name)) {
            *found = registration;
            return 0;
        }
        suggest_offer(&nearest, registration->name);
    }
    return error_set(err, ENOENT,
                     "no MCP server \"%.*s\" is registered (the owner does that with `berth mcp "
                     "add`)%s%s",
                     SLICE_ARG(slice_of(name)), nearest.best ? "; the nearest is " : "",
                     nearest.best ?: "");
}

/* The row comes last, so that a server is never there without its values. */
int registry_add(const char *name, const cJSON *spec, const cJSON *values,
                 struct registration **added, struct error *err)
{
    AUTO_JSON cJSON *row =
        JSON_OF({"name", json_string(name)}, {"spec", cJSON_Duplicate(spec, true)});
    AUTO_FREE char *prefix = registry_secret_name(name, ""), *endpoint = spec_endpoint(spec);
    const cJSON *each;
    SCOPED_CHANGE(&registry_lock);

    if (registry_find(name, added, err) == 0)
        return error_set(err, EEXIST, "%s is registered already; `berth mcp rm %s` removes it",
                         name, name);
    cJSON_ArrayForEach(each, values) {
        AUTO_FREE char *secret = registry_secret_name(name, each->string);

        int r = secrets_set(secret, endpoint, json_get_string(each, "value"),
                            json_get_bool(each, "plain", false), err);
        if (r < 0)
            return r;
    }
    int r = database_query("INSERT INTO mcp_servers VALUES (:name, :spec)", row, NULL, err);
    if (r == 0)
        *added = enlist(name, cJSON_Duplicate(spec, true));
    return r ?: secrets_bind(prefix, endpoint, err);
}

int registry_set_dynamic(const char *name, bool dynamic, struct registration **changed,
                         struct error *err)
{
    AUTO_JSON cJSON *row =
        JSON_OF({"name", json_string(name)}, {"change", JSON_OF({"dynamic", json_bool(dynamic)})});
    const char *sql = "UPDATE mcp_servers SET spec = json_patch(spec, :change) WHERE name = :name";
    SCOPED_CHANGE(&registry_lock);

    int r = registry_find(name, changed, err) ?: database_query(sql, row, NULL, err);
    if (r == 0)
        (*changed)->dynamic = dynamic;
    return r;
}

int registry_remove(const char *name, struct registration **removed, struct error *err)
{
    const char *sql = "DELETE FROM mcp_attachments WHERE server = :id;"
                      "DELETE FROM mcp_servers WHERE name = :id";
    SCOPED_CHANGE(&registry_lock);

    int r = registry_find(name, removed, err) ?: database_query_by_id(sql, name, err);
    if (r == 0)
        (*removed)->revoked = true;
    return r;
}

char *registry_secret_name(const char *server, const char *key)
{
    return xasprintf("mcp:%s:%s", server, key);
}

/* A secret that the owner has set since comes before what is written in the spec. */
const cJSON *registry_secret_find(const struct registration *registration, const char *key)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);

    return secrets_find(name, registration->endpoint) ?: json_get(registration->written, key);
}

bool registry_secret_is_plain(const struct registration *registration, const char *key)
{
    return json_get_bool(registry_secret_find(registration, key), "plain", false);
}

int registry_secret_get(const struct registration *registration, const char *key, char **value,
                        struct error *err)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);
    const char *written = json_get_string(json_get(registration->written, key), "value");

    if (!written || secrets_find(name, registration->endpoint))
        return secrets_get(name, registration->endpoint, value, err);
    *value = xstrdup(written);
    return 0;
}

int registry_find_by_secret(const char *name, struct registration **found, struct error *err)
{
    struct slice key = slice_of(name), word;
    char server[TEMPLATE_NAME_MAX + 1];

    if (!slice_eat(&key, "mcp:") || !slice_split(&key, ':', &word) || !template_is_name(word) ||
        !template_is_name(key))
        return error_set(err, EINVAL, "a secret is named mcp:SERVER:KEY, as in mcp:acme:api-key");
    slice_copy(word, server, sizeof(server));
    if (registry_find(server, found, err) < 0)
        *found = NULL;
    return 0;
}

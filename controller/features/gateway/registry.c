#include "controller/features/gateway/registry.h"

#include "controller/base/database.h"
#include "controller/base/mask.h"
#include "controller/features/gateway/secrets.h"
#include "controller/features/gateway/values.h"
#include "lib/base/suggest.h"

#define URL_CHARACTERS LETTERS_AND_DIGITS "-._~%+=/:@!$*,;"

struct registration_list registrations = TAILQ_HEAD_INITIALIZER(registrations);

struct fiber_lock *registry_lock(void)
{
    static struct fiber_lock lock;
    SCOPED_SHIELD();

    fiber_lock(&lock);
    return &lock;
}

static struct registration *enlist(const char *name, cJSON *spec)
{
    struct registration *registration = NEW(struct registration);

    registration->name = xstrdup(name);
    registration->spec = spec;
    registration->endpoint = spec_endpoint(spec);
    registration->dynamic = json_get_bool(spec, "dynamic", false);
    registration->written = cJSON_CreateObject();
    values_extract(spec, registration->written);
    TAILQ_INSERT_TAIL(&registrations, registration, entry);
    return registration_ref(registration);
}

static void unlist(struct registration *registration)
{
    registration->revoked = true;
    TAILQ_REMOVE(&registrations, registration, entry);
    registration_unref(registration);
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
    struct registration *registration, *next;

    TAILQ_FOREACH_SAFE(registration, &registrations, entry, next)
        unlist(registration);
}

int registry_find(const char *name, struct registration **found, struct error *err)
{
    struct suggestion nearest = {.wanted = name};
    struct registration *registration;

    TAILQ_FOREACH(registration, &registrations, entry) {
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

int registry_hold(const char *name, struct registration **held, struct error *err)
{
    int r = registry_find(name, held, err);

    if (r == 0)
        registration_ref(*held);
    return r;
}

static int store_values(const char *server, const cJSON *spec, const cJSON *values,
                        struct error *err)
{
    AUTO_FREE char *endpoint = spec_endpoint(spec);
    const cJSON *each;
    int r = 0;

    cJSON_ArrayForEach(each, values) {
        AUTO_FREE char *name = registry_secret_name(server, each->string);

        r = r
                ?: secrets_set(name, endpoint, json_get_string(each, "value"),
                               json_get_bool(each, "plain", false), err);
    }
    return r;
}

/* The row comes last, so that a server is never there without its values. */
int registry_add(const char *name, const cJSON *spec, const cJSON *values, struct error *err)
{
    AUTO_JSON cJSON *row = cJSON_CreateObject();
    AUTO_FREE char *prefix = registry_secret_name(name, "");
    struct registration *registration;
    SCOPED_REGISTRY_LOCK();

    if (registry_find(name, &registration, err) == 0)
        return error_set(err, EEXIST, "%s is registered already; `berth mcp rm %s` removes it",
                         name, name);
    json_set_string(row, "name", name);
    json_set(row, "spec", cJSON_Duplicate(spec, true));
    int r = store_values(name, spec, values, err)
                ?: database_query("INSERT INTO mcp_servers VALUES (:name, :spec)", row, NULL, err);
    if (r < 0)
        return r;
    return secrets_bind(prefix, enlist(name, cJSON_Duplicate(spec, true))->endpoint, err);
}

int registry_set_dynamic(struct registration *registration, bool dynamic, struct error *err)
{
    AUTO_JSON cJSON *row = cJSON_CreateObject();
    SCOPED_REGISTRY_LOCK();

    if (registration->revoked)
        return error_set(err, ECANCELED, "%s has just been removed", registration->name);
    json_set_string(row, "name", registration->name);
    json_set_bool(cJSON_AddObjectToObject(row, "change"), "dynamic", dynamic);
    int r =
        database_query("UPDATE mcp_servers SET spec = json_patch(spec, :change) WHERE name = :name",
                       row, NULL, err);
    if (r == 0)
        registration->dynamic = dynamic;
    return r;
}

int registry_remove(struct registration *registration, struct error *err)
{
    AUTO_JSON cJSON *row = cJSON_CreateObject();

    json_set_string(row, "name", registration->name);
    int r = database_query("DELETE FROM mcp_attachments WHERE server = :name;"
                           "DELETE FROM mcp_servers WHERE name = :name",
                           row, NULL, err);
    if (r == 0)
        unlist(registration);
    return r;
}

struct registration *registration_ref(struct registration *registration)
{
    registration->references++;
    return registration;
}

void registration_unref(struct registration *registration)
{
    if (!registration || --registration->references)
        return;
    free(registration->name);
    free(registration->endpoint);
    free(registration->challenge);
    cJSON_Delete(registration->spec);
    cJSON_Delete(registration->written);
    cJSON_Delete(registration->flow);
    free(registration);
}

char *registry_secret_name(const char *server, const char *key)
{
    return xasprintf("mcp:%s:%s", server, key);
}

/* A secret that the owner has set since comes first. */
static const cJSON *find_written(const struct registration *registration, const char *key)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);

    return streq(secrets_state(name, registration->endpoint), "set")
               ? NULL
               : json_get(registration->written, key);
}

const char *registry_secret_state(const struct registration *registration, const char *key)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);

    return find_written(registration, key) ? "set" : secrets_state(name, registration->endpoint);
}

bool registry_secret_is_plain(const struct registration *registration, const char *key)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);

    return json_get_bool(find_written(registration, key), "plain",
                         streq(secrets_state(name, registration->endpoint), "set") &&
                             secrets_is_plain(name));
}

int registry_secret_get(const struct registration *registration, const char *key, char **value,
                        struct error *err)
{
    AUTO_FREE char *name = registry_secret_name(registration->name, key);
    const char *written = json_get_string(find_written(registration, key), "value");

    int r = written ? 0 : secrets_get(name, registration->endpoint, value, err);
    if (written)
        *value = xstrdup(written);
    if (r == 0 && !registry_secret_is_plain(registration, key))
        mask_add_secret(*value);
    return r;
}

char *registry_header_credential(const struct registration *registration)
{
    AUTO_JSON cJSON *keys = spec_secrets_in(registration->spec, "headers");
    const cJSON *key;

    cJSON_ArrayForEach(key, keys)
        if (!registry_secret_is_plain(registration, key->string))
            return xstrdup(key->string);
    return NULL;
}

int registry_url(const struct registration *registration, char **url, struct error *err)
{
    struct slice rest = slice_of(json_get_string(registration->spec, "url"));
    char key[TEMPLATE_NAME_MAX + 1];
    AUTO_BUF struct buf text = {0};

    while (template_next(&rest, &text, key) && *key) {
        AUTO_FREE char *value = NULL;

        int r = registry_secret_get(registration, key, &value, err);
        if (r < 0)
            return r;
        for (const char *c = value; *c; c++)
            buf_printf(&text, strchr(URL_CHARACTERS, *c) ? "%c" : "%%%02X", (unsigned char)*c);
    }
    *url = xstrdup(buf_string(&text));
    return 0;
}

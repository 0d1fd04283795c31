#include "controller/gateway/registry.h"

#include "controller/database.h"
#include "controller/gateway/secrets.h"
#include "lib/suggest.h"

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

int registry_add(const char *name, const cJSON *spec, struct error *err)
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
    int r = database_query("INSERT INTO mcp_servers VALUES (:name, :spec)", row, NULL, err);
    if (r < 0)
        return r;
    return secrets_bind(prefix, enlist(name, cJSON_Duplicate(spec, true))->endpoint, err);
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
    cJSON_Delete(registration->flow);
    free(registration);
}

char *registry_secret_name(const char *server, const char *key)
{
    return xasprintf("mcp:%s:%s", server, key);
}

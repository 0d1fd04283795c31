#include "controller/auth/grant.h"

#include "controller/auth/access.h"
#include "controller/base/database.h"
#include "lib/base/digest.h"
#include "lib/base/units.h"

#define USE_PRECISION_MS ((int64_t)10 * 60 * 1000)
#define TOKENS_PER_GRANT 16 /* then the oldest goes */

/* The rows of the two tables. */
static cJSON *grants, *tokens;

/* Runs `sql` and reads the tables again, in one transaction. */
static int change(const char *sql, const cJSON *params, struct error *err)
{
    AUTO_FREE char *whole =
        xasprintf("%s; SELECT * FROM grants ORDER BY rowid; SELECT * FROM grant_tokens", sql);
    AUTO_JSON cJSON *rows = NULL;

    int r = database_query(whole, params, &rows, err);
    if (r < 0)
        return r;
    grants_unload();
    grants = cJSON_CreateArray();
    tokens = cJSON_CreateArray();
    for (cJSON *row; (row = cJSON_DetachItemFromArray(rows, 0));)
        cJSON_AddItemToArray(json_get(row, "hash") ? tokens : grants, row);
    return 0;
}

int grants_load(struct error *err)
{
    return change("", NULL, err);
}

void grants_unload(void)
{
    cJSON_Delete(TAKE_PTR(grants));
    cJSON_Delete(TAKE_PTR(tokens));
}

static cJSON *find(const cJSON *rows, const char *column, const char *value)
{
    cJSON *row;

    cJSON_ArrayForEach(row, rows)
        if (strcasecmp(json_get_string(row, column) ?: "", value) == 0)
            return row;
    return NULL;
}

/* A row that does not fit, as after an edit by hand, opens nothing. */
static bool as_principal(const cJSON *grant, struct principal *client)
{
    struct principal found = {ROLE_ASSISTANT, "http",
                              .read_only = json_get_int(grant, "read_only", 1)};

    if (!grant ||
        !slice_copy(slice_of(json_get_string(grant, "id")), found.grant, sizeof(found.grant)) ||
        !slice_copy(slice_of(json_get_string(grant, "name")), found.client, sizeof(found.client)) ||
        !slice_copy(slice_of(json_get_string(grant, "workspaces")), found.confined_to,
                    sizeof(found.confined_to)))
        return false;
    *client = found;
    return true;
}

static int check_name(const char *name, struct error *err)
{
    size_t len = strlen(name);

    if (len > CLIENT_NAME_MAX || !strspn(name, LETTERS_AND_DIGITS) ||
        strspn(name, LETTERS_AND_DIGITS "._-") != len)
        return error_set(err, EINVAL,
                         "\"%.*s\" cannot name a client; use up to %d letters, digits, dots, "
                         "dashes and underscores, starting with a letter or digit",
                         SLICE_ARG(slice_of(name)), CLIENT_NAME_MAX);
    return 0;
}

static int choose_name(const struct grant_terms *terms, cJSON *row, struct error *err)
{
    json_set_string(row, "name", terms->name);
    for (int n = 2; find(grants, "name", json_get_string(row, "name")); n++) {
        if (!terms->numbered)
            return error_set(err, EEXIST,
                             "a client is called %s already; choose another name, or run `berth "
                             "token rm %s` first",
                             terms->name, terms->name);
        json_set_format(row, "name", "%s-%d", terms->name, n);
    }
    return check_name(json_get_string(row, "name"), err);
}

static int join_workspaces(const cJSON *names, cJSON *row, struct error *err)
{
    AUTO_BUF struct buf list = {0};
    const cJSON *name;

    cJSON_ArrayForEach(name, names)
        buf_printf(&list, "%s%s", list.len ? "," : "", json_as_string(name) ?: "");
    if (names && (!list.len || cJSON_GetArraySize(names) > CONFINED_TO_MAX))
        return error_set(err, EINVAL, "a client gets from 1 to %d workspaces, or all of them",
                         CONFINED_TO_MAX);
    json_set_text(row, "workspaces", buf_slice(&list));
    return 0;
}

static const cJSON *find_same_for_stdio(const char *name, const cJSON *row)
{
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants) {
        const char *number = skip_prefix(json_get_string(grant, "name") ?: "", name);

        if (streq(json_get_string(grant, "signed_in_from"), GRANT_FROM_STDIO) && number &&
            !number[strspn(number, "-0123456789")] &&
            streq(json_get_string(grant, "workspaces"), json_get_string(row, "workspaces")) &&
            json_get_int(grant, "read_only", 1) == json_get_int(row, "read_only", 1))
            break;
    }
    return grant;
}

int grant_create(const struct grant_terms *terms, struct principal *client, struct error *err)
{
    static struct fiber_lock naming;
    char id[GRANT_ID_SIZE];

    random_hex(id, sizeof(id));
    AUTO_JSON cJSON *row =
        JSON_OF({"id", json_string(id)}, {"read_only", json_int(terms->read_only)},
                {"from", json_string(terms->signed_in_from)}, {"now", json_int(wall_ms())});
    int r = fiber_lock(&naming);
    if (r < 0)
        return error_sys(err, r, "no token was made");

    AUTO(fiber_unlock) struct fiber_lock *held = &naming;
    if ((r = join_workspaces(terms->workspaces, row, err)) < 0)
        return r;
    if (streq(terms->signed_in_from, GRANT_FROM_STDIO) &&
        as_principal(find_same_for_stdio(terms->name, row), client))
        return 0;
    if (cJSON_GetArraySize(grants) >= GRANTS_MAX)
        return error_set(err, ENOSPC, "there are %d clients; remove one with `berth token rm`",
                         GRANTS_MAX);
    r = choose_name(terms, row, err);
    if (r == 0 && !as_principal(row, client))
        return error_set(err, EINVAL, "no workspace has a name that long");
    return r
               ?: change(
                      "INSERT INTO grants VALUES (:id, :name, :workspaces, :read_only, :from, :now,"
                      "  NULL)",
                      row, err);
}

void grant_make_token(char token[GRANT_TOKEN_SIZE])
{
    random_hex(stpcpy(token, CLIENT_TOKEN_PREFIX), CLIENT_TOKEN_DIGITS + 1);
}

int grant_add_token(const char *id, const char *token, int64_t lifetime_ms, struct error *err)
{
    char hash[SHA256_HEX_SIZE];

    digest_sha256_hex(slice_of(token), hash);
    AUTO_JSON cJSON *row =
        JSON_OF({"hash", json_string(hash)}, {"id", json_string(id)}, {"now", json_int(wall_ms())},
                {"kept", json_int(TOKENS_PER_GRANT)},
                {"lifetime", lifetime_ms ? json_int(lifetime_ms) : NULL},
                {"audience", lifetime_ms ? json_string(access_public_origin()) : NULL});
    return change(
        "INSERT INTO grant_tokens VALUES (:hash, :id, :now + :lifetime, :audience);"
        "DELETE FROM grant_tokens WHERE expires_at < :now OR rowid IN (SELECT rowid"
        "  FROM grant_tokens WHERE grant_id = :id ORDER BY rowid DESC LIMIT -1 OFFSET :kept)",
        row, err);
}

/* How long a comparison of hashes takes says nothing of the token. */
bool grant_by_token(struct slice token, bool in_header, struct principal *client)
{
    char hash[SHA256_HEX_SIZE];

    digest_sha256_hex(token, hash);
    const cJSON *row = find(tokens, "hash", hash);
    int64_t expires_at = json_get_int(row, "expires_at", 0);
    if (expires_at && !(in_header && wall_ms() < expires_at && access_public_origin() &&
                        streq(json_get_string(row, "audience"), access_public_origin())))
        return false;
    return row && grant_by_id(json_get_string(row, "grant_id") ?: "", client);
}

bool grant_by_id(const char *id, struct principal *client)
{
    return as_principal(find(grants, "id", id), client);
}

bool grant_by_name(const char *name, struct principal *client)
{
    return as_principal(find(grants, "name", name), client);
}

bool grant_exists(const char *id)
{
    return find(grants, "id", id);
}

bool grants_confine_anyone(void)
{
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        if (!streq(json_get_string(grant, "workspaces"), ""))
            return true;
    return false;
}

void grant_note_use(const char *id)
{
    cJSON *grant = find(grants, "id", id);
    int64_t now = wall_ms();

    if (!grant || now - json_get_int(grant, "used_at", 0) < USE_PRECISION_MS)
        return;
    json_set_int(grant, "used_at", now);
    AUTO_JSON cJSON *row = JSON_OF({"id", json_string(id)}, {"now", json_int(now)});
    change("UPDATE grants SET used_at = :now WHERE id = :id", row, IGNORE_ERROR);
}

int grant_delete(const char *id, struct error *err)
{
    AUTO_JSON cJSON *key = JSON_OF({"id", json_string(id)});

    return change("DELETE FROM grants WHERE id = :id", key, err);
}

static cJSON *describe_time(const cJSON *grant, const char *column)
{
    int64_t ms = json_get_int(grant, column, 0);
    char text[UNITS_TEXT_SIZE];

    return json_string(ms ? units_format_time(ms, text) : NULL);
}

static cJSON *describe_workspaces(const cJSON *grant)
{
    struct slice rest = slice_of(json_get_string(grant, "workspaces")), name;
    cJSON *names = rest.len ? cJSON_CreateArray() : cJSON_CreateNull();

    while (slice_split(&rest, ',', &name))
        cJSON_AddItemToArray(names, json_text(name));
    return names;
}

cJSON *grants_describe(void)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        JSON_SET(json_append_object(list), {"name", json_string(json_get_string(grant, "name"))},
                 {"workspaces", describe_workspaces(grant)},
                 {"readOnly", json_bool(json_get_int(grant, "read_only", 1))},
                 {"signedInFrom", json_string(json_get_string(grant, "signed_in_from"))},
                 {"createdAt", describe_time(grant, "created_at")},
                 {"lastUsedAt", describe_time(grant, "used_at")});
    return list;
}

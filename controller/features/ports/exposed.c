#include "controller/features/ports/exposed.h"

#include "controller/base/database.h"
#include "controller/features/ports/forward.h"
#include "lib/io/net.h"

#define WORKSPACE_PORTS_MAX 64

/* The kernel may offer a port that is recorded for a forward which cannot listen just now. */
#define ANY_PORT_ATTEMPTS 8

/* Held while forwards are added or removed, since both wait. */
static struct fiber_lock changing;

static int lock(struct fiber_lock **held, struct error *err)
{
    int r = fiber_lock(&changing);

    if (r < 0)
        return error_sys(err, r, "other ports are being changed");
    *held = &changing;
    return 0;
}

/* Port 0 finds any of the workspace's. */
static struct forward *find(const struct workspace *workspace, uint16_t port)
{
    struct forward *forward;

    TAILQ_FOREACH(forward, &forwards, entry)
        if (streq(forward->workspace_id, workspace->record.id) && (!port || forward->port == port))
            return forward;
    return NULL;
}

/* A sandbox has no records. */
static int query(const char *sql, const struct workspace *workspace, uint16_t port,
                 const struct place *place, struct error *err)
{
    AUTO_JSON cJSON *row =
        JSON_OF({"workspace_id", json_string(workspace->record.id)}, {"port", json_int(port)},
                {"host", json_string(place->host)}, {"host_port", json_int(place->port)});

    return workspace->record.kind == KIND_SANDBOX ? 0 : database_query(sql, row, NULL, err);
}

static void describe(const struct forward *forward, cJSON *entry)
{
    const struct place *place = &forward->place;
    AUTO_FREE char *url = net_http_url(place->host, place->port, "");

    JSON_SET(entry, {"port", json_int(forward->port)}, {"host", json_string(place->host)},
             {"hostPort", json_int(place->port)}, {"url", json_string(url)},
             {"problem", forward->problem ? json_string(forward->problem) : NULL});
}

cJSON *exposed_list(const struct workspace *workspace)
{
    cJSON *list = cJSON_CreateArray();
    const struct forward *forward;

    TAILQ_FOREACH(forward, &forwards, entry) {
        const struct workspace *owner = workspace_find(forward->workspace_id);

        if (!owner || (workspace && owner != workspace))
            continue;
        cJSON *entry = json_append_object(list);
        if (!workspace)
            json_set_string(entry, "workspace", owner->record.name);
        describe(forward, entry);
        json_set_int(entry, "connections", forward->connections);
    }
    return list;
}

static bool is_same_place(const struct place *a, const struct place *b)
{
    return a->port == b->port && streq(a->host, b->host);
}

/* Sets the port if it was 0. `moving` is the forward that the new listener replaces, or NULL. */
static int take_place(struct place *place, const struct forward *moving, struct error *err)
{
    AUTO_CLOSE int fd = policy_listen(place, err);
    const struct forward *other;

    if (fd >= 0)
        place->port = net_local_port(fd);
    TAILQ_FOREACH(other, &forwards, entry) {
        bool in_the_way =
            fd >= 0 ? other != moving && is_same_place(&other->place, place)
                    : fd == -EADDRINUSE && other->listener >= 0 && other->place.port == place->port;
        if (in_the_way)
            return error_set(err, EADDRINUSE,
                             "host port %u already leads to an exposed port; choose another, or "
                             "use port_close there first",
                             place->port);
    }
    return TAKE_FD(fd);
}

static bool another_port_may_do(int r)
{
    return r == -EADDRINUSE || r == -EACCES || r == -EPERM;
}

static int choose_place(struct place *place, const struct forward *moving, struct error *err)
{
    struct port_range range = policy_range;
    unsigned attempts = range.first ? range.last - range.first + 1U : ANY_PORT_ATTEMPTS;

    int fd = take_place(place, moving, err);
    for (unsigned i = 0; i < attempts && another_port_may_do(fd); i++) {
        place->port = (uint16_t)(range.first ? range.first + i : 0);
        fd = take_place(place, moving, err);
    }
    if (range.first && another_port_may_do(fd))
        return error_set(
            err, fd,
            "none of the host ports %u to %u is free; use port_close, or ask the owner "
            "to widen BERTH_PORT_RANGE",
            range.first, range.last);
    return fd;
}

static int check_room(const struct workspace *workspace, struct error *err)
{
    AUTO_JSON cJSON *list = exposed_list(workspace);

    if (cJSON_GetArraySize(list) < WORKSPACE_PORTS_MAX)
        return 0;
    return error_set(err, ENOSPC, "a workspace may expose %d ports; use port_close first",
                     WORKSPACE_PORTS_MAX);
}

/* The old place is given up only once the new one is bound and recorded. */
static int replace(struct workspace *workspace, const struct exposure *wanted, struct place *place,
                   struct forward **forward, struct error *err)
{
    struct forward *old = *forward;
    AUTO_CLOSE int fd =
        wanted->host_port ? take_place(place, old, err) : choose_place(place, old, err);
    if (fd < 0)
        return fd;

    int r = query("REPLACE INTO ports VALUES (:workspace_id, :port, :host, :host_port)", workspace,
                  wanted->port, place, err);
    if (r < 0)
        return r;
    if (old)
        forward_stop(old);
    *forward = forward_start(workspace->record.id, wanted->port, place, TAKE_FD(fd));
    return 0;
}

int exposed_open(struct workspace *workspace, const struct exposure *wanted, cJSON *result,
                 struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;

    int r = lock(&held, err);
    if (r < 0)
        return r;
    if (workspace_find(workspace->record.id) != workspace)
        return error_set(err, ENOENT, "%s has been destroyed", workspace->record.name);

    struct forward *forward = find(workspace, wanted->port);
    bool serving = forward && forward->listener >= 0;
    struct place place = {.port = wanted->host_port
                                      ?: forward ? forward->place.port
                                                 : wanted->port};

    r = policy_set_host(&place, wanted->host ?: serving ? forward->place.host : NULL, err);
    if (r == 0 && !forward)
        r = check_room(workspace, err);
    if (r == 0 && !(serving && is_same_place(&place, &forward->place)))
        r = replace(workspace, wanted, &place, &forward, err);
    if (r == 0)
        describe(forward, result);
    return r;
}

int exposed_close(struct workspace *workspace, uint16_t port, struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;

    int r = lock(&held, err);
    if (r < 0 || !find(workspace, port))
        return r;
    r = query("DELETE FROM ports WHERE workspace_id = :workspace_id AND :port IN (0, port)",
              workspace, port, &(struct place){0}, err);
    for (struct forward *forward; r == 0 && (forward = find(workspace, port));)
        forward_stop(forward);
    return r < 0 ? r : true;
}

int exposed_close_all(struct workspace *workspace, struct error *err)
{
    SCOPED_SHIELD();

    int r = exposed_close(workspace, 0, err);
    return MIN(r, 0);
}

int exposed_load(struct error *err)
{
    /* A controller may have been killed between destroying a workspace and closing its ports. */
    static const char sql[] = "DELETE FROM ports WHERE workspace_id NOT IN"
                              "  (SELECT id FROM workspaces WHERE state != :destroyed);"
                              "SELECT * FROM ports ORDER BY rowid";
    AUTO_JSON cJSON *params = JSON_OF({"destroyed", json_int(WORKSPACE_DESTROYED)}), *rows = NULL;
    const cJSON *row;

    int r = policy_load(err) ?: database_query(sql, params, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        struct place place = {.port = (uint16_t)json_get_int(row, "host_port", 0)};

        slice_copy(slice_of(json_get_string(row, "host")), place.host, sizeof(place.host));
        forward_start(json_get_string(row, "workspace_id"), (uint16_t)json_get_int(row, "port", 0),
                      &place, -1);
    }
    return r;
}

void exposed_unload(void)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;
    SCOPED_SHIELD();

    lock(&held, IGNORE_ERROR);
    while (!TAILQ_EMPTY(&forwards))
        forward_stop(TAILQ_FIRST(&forwards));
}

#include "controller/features/folder/exchange.h"

#include "controller/base/settings.h"
#include "controller/features/folder/objects.h"
#include "lib/folder/side.h"

const char *const place_names[] = {"folder", "workspace"};

/* With each file's stamp, so that one which has not changed is not read again. */
static const char *const seen_lists[] = {"seen-in-folder", "seen-in-workspace"};

enum request {
    SCAN,
    WRITE
};

struct exchange {
    struct wire wire;
    enum request request;
    struct side side; /* for the folder, which a fiber serves */
    struct stream *served;
    struct fiber_group server;
};

static void exchange_free(struct exchange *exchange)
{
    fiber_group_stop(&exchange->server);
    stream_close(exchange->served);
    stream_close(exchange->wire.stream);
    wire_free(&exchange->wire);
}
#define AUTO_EXCHANGE CLEANUP(exchange_free)

static int run_git(const char *folder, const char *const *arguments, struct slice input,
                   struct buf *out, struct error *err)
{
    AUTO_GIT struct local_git git = {arguments, .folder = folder, .input = input};

    return local_git_run(&git, err) ?: buf_append(out, buf_slice(&git.output));
}

static void serve_folder(void *argument)
{
    struct exchange *exchange = argument;

    (exchange->request == SCAN ? side_serve_scan : side_serve_write)(&exchange->side,
                                                                     exchange->served);
}

static int begin(const struct folder *folder, enum place place, enum request request,
                 bool is_first_copy, struct exchange *exchange, struct error *err)
{
    const cJSON *includes = json_get(folder->record, "includes");

    if (place == IN_WORKSPACE)
        return folder_call(folder, request == SCAN ? "berth/folder/scan" : "berth/folder/write",
                           folder->part ?: "",
                           JSON_OF({"includes", cJSON_Duplicate(includes, true)},
                                   {"inRepository", json_bool(folder->part)},
                                   {"first", json_bool(is_first_copy)}),
                           &exchange->wire.stream, err);

    int theirs = stream_pair(&exchange->wire.stream);
    if (theirs < 0)
        return error_sys(err, theirs, "cannot read the folder");
    exchange->served = stream_from_socket(theirs);
    exchange->request = request;
    exchange->side = (struct side){folder->path,
                                   includes,
                                   folder->part != NULL,
                                   .is_owners = true,
                                   .is_first_copy = is_first_copy,
                                   .git = run_git};
    fiber_start(&exchange->server, serve_folder, exchange);
    return 0;
}

static int tell_known(struct wire *wire, const struct items *base, const struct items *seen,
                      struct error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < base->count; i++) {
        const char *path = base->at[i].path;

        r = wire_put(
            wire, &(struct item){ITEM_SHARED, .stamp = items_find(seen, path)->stamp, .path = path},
            err);
    }
    for (size_t i = 0; r == 0 && i < seen->count; i++)
        if (!items_find(base, seen->at[i].path)->version.type)
            r = wire_put(wire, &seen->at[i], err);
    return r ?: wire_end(wire, 0, err);
}

struct intake {
    struct objects *objects;
    struct wire *from, *copy;
};

static int take_content(struct item *item, void *context, struct error *err)
{
    const struct intake *intake = context;

    return objects_add(intake->objects, item, intake->from, intake->copy, err);
}

static int scan(const struct folder *folder, enum place place, const struct items *base,
                struct wire *copy, struct snapshot *snapshot, struct error *err)
{
    AUTO_OBJECTS struct objects objects = {.folder = folder, .pack.folder = copy ? folder : NULL};
    AUTO_EXCHANGE struct exchange exchange = {0};
    AUTO_ITEMS struct items seen = {0};
    bool is_limited = place == IN_WORKSPACE || folder->reach;
    struct snapshot_source source = {
        &exchange.wire,
        base,
        &seen,
        is_limited && settings.max_transfer ? (uint64_t)settings.max_transfer : INT64_MAX,
        take_content,
        &(struct intake){&objects, &exchange.wire, copy}};

    int r = copy ? 0 : folder_load_list(folder, seen_lists[place], &seen, err);
    r = r ?: begin(folder, place, SCAN, copy != NULL, &exchange, err);
    r = r ?: tell_known(&exchange.wire, base, &seen, err);
    r = r ?: snapshot_read(&source, snapshot, err) ?: objects_finish(&objects, err);
    r = r ?: folder_save_list(folder, seen_lists[place], &snapshot->files, err);
    return r < 0 ? error_wrap(err, r, "cannot read the %s", place_names[place]) : 0;
}

int exchange_scan(const struct folder *folder, enum place place, const struct items *base,
                  struct snapshot *snapshot, struct error *err)
{
    return scan(folder, place, base, NULL, snapshot, err);
}

static int finish_writing(struct wire *wire, size_t count, struct items *outcomes,
                          struct error *err)
{
    struct item outcome;

    int r = wire_end(wire, 0, err);
    while (r == 0 && outcomes->count <= count && (r = wire_get(wire, &outcome, err)) > 0)
        r = items_add(outcomes, &outcome, err);
    if (r == 0 && outcomes->count != count)
        return error_set(err, EPROTO, "some files are not accounted for");
    return r;
}

int exchange_write(const struct folder *folder, enum place place, const struct items *changes,
                   struct items *outcomes, struct error *err)
{
    AUTO_OBJECTS struct objects objects = {.folder = folder};
    AUTO_EXCHANGE struct exchange exchange = {0};

    int r = begin(folder, place, WRITE, false, &exchange, err);
    for (size_t i = 0; r == 0 && i < changes->count; i++)
        r = changes->at[i].kind == ITEM_DELETE
                ? wire_put(&exchange.wire, &changes->at[i], err)
                : objects_send(&objects, &changes->at[i], &exchange.wire, err);
    return r ?: finish_writing(&exchange.wire, changes->count, outcomes, err);
}

int exchange_first_copy(const struct folder *folder, struct snapshot *snapshot, struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {0};
    AUTO_ITEMS struct items outcomes = {0};

    int r = begin(folder, IN_WORKSPACE, WRITE, true, &exchange, err)
                ?: scan(folder, IN_FOLDER, &(struct items){0}, &exchange.wire, snapshot, err);
    r = r ?: finish_writing(&exchange.wire, snapshot->files.count, &outcomes, err);
    for (size_t i = 0; r == 0 && i < outcomes.count; i++) {
        if (outcomes.at[i].kind == ITEM_REFUSED)
            return error_set(err, EIO, "%s: %s", snapshot->files.at[i].path, outcomes.at[i].path);
        snapshot->files.at[i].stamp = outcomes.at[i].stamp;
    }
    return r ?: folder_save_list(folder, seen_lists[IN_WORKSPACE], &snapshot->files, err);
}

#include "controller/features/folder/base.h"

#include "controller/features/folder/repository.h"

#define BASES_KEPT 32

static char *name_of(int64_t number)
{
    return xasprintf("base-%lld", (long long)number);
}

/* Leaves *number in the workspace unless it is 0, and gives the one that is there, if any. */
static int exchange_number(const struct folder *folder, int64_t *number, struct error *err)
{
    AUTO_STREAM struct stream *step = NULL;
    AUTO_FREE char *said = NULL;

    int r = repository_start_step(
                folder, "", "base",
                JSON_OF({"number", *number ? json_format("%lld", (long long)*number) : NULL}),
                &step, err)
                ?: repository_hear_step(step, &said, err);
    if (r == 0)
        slice_to_int(slice_of(said), 1, json_get_int(folder->record, "bases", 0) + 1, number);
    return r;
}

int base_load(struct folder *folder, struct items *base, struct error *err)
{
    folder->base = 0;
    int r = exchange_number(folder, &folder->base, err);
    AUTO_FREE char *name = name_of(folder->base);
    return r ?: folder_load_list(folder, name, base, err);
}

int base_update(const struct folder *folder, const struct items *base, struct error *err)
{
    AUTO_FREE char *name = name_of(folder->base);

    return folder_save_list(folder, name, base, err);
}

int base_begin(struct folder *folder, const struct items *base, struct error *err)
{
    int64_t number = folder->base = MAX(json_get_int(folder->record, "bases", 0), folder->base) + 1;
    AUTO_FREE char *oldest = name_of(number - BASES_KEPT), *path = folder_file(folder, oldest);

    unlink(path);
    json_set_int(folder->record, "bases", number);
    return base_update(folder, base, err) ?: exchange_number(folder, &number, err) ?: folder_save(folder, err);
}

int base_hold_together(const struct folder *folder, struct stream **work, struct error *err)
{
    return folder_call(folder, "berth/folder/work", "", cJSON_CreateObject(), work, err);
}

#include "agent/services/order.h"

#include "agent/services/store.h"

struct search {
    const char *origin;
    cJSON *ranks; /* of the services seen so far */
    struct error *err;
};

static int rank_of(struct search *search, const char *name, const struct definition *definition,
                   int depth);

static int stored_rank(struct search *search, const char *name, int depth)
{
    AUTO_DEFINITION struct definition *definition = NULL;

    if (json_get(search->ranks, name))
        return (int)json_get_int(search->ranks, name, 0);
    json_set_int(search->ranks, name, 0);
    if (depth > CONTROL_SERVICES_MAX || store_load(name, &definition, IGNORE_ERROR) < 0)
        return 0;

    int rank = rank_of(search, name, definition, depth);
    json_set_int(search->ranks, name, rank);
    return rank;
}

static int rank_of(struct search *search, const char *name, const struct definition *definition,
                   int depth)
{
    const cJSON *earlier;
    int rank = 0;

    cJSON_ArrayForEach(earlier, definition->after) {
        if (streq(json_as_string(earlier), search->origin))
            return error_set(search->err, ELOOP,
                             "`after` goes in a circle, since %s comes after %s; remove one link",
                             name, search->origin);

        int r = stored_rank(search, json_as_string(earlier), depth + 1);
        if (r < 0)
            return r;
        rank = MAX(rank, r + 1);
    }
    return rank;
}

int order_rank(const char *name, const struct definition *definition, struct error *err)
{
    AUTO_JSON cJSON *ranks = cJSON_CreateObject();

    return rank_of(&(struct search){name, ranks, err}, name, definition, 0);
}

#include "controller/workspace/index.h"

#include <ctype.h>

#define BUCKETS 1024

/* The newest comes first in each. */
static LIST_HEAD(, workspace) by_id[BUCKETS], by_name[BUCKETS];

/* FNV-1a, in any case. */
static size_t bucket_of(const char *text, size_t len_max)
{
    uint32_t hash = 2166136261;

    for (size_t i = 0; i < len_max && text[i]; i++)
        hash = (hash ^ (uint32_t)tolower((unsigned char)text[i])) * 16777619;
    return hash % BUCKETS;
}

#define WITH_ID_LIKE(text) (&by_id[bucket_of(text, JOB_PREFIX_LEN)])
#define WITH_NAME_LIKE(text) (&by_name[bucket_of(text, WORKSPACE_NAME_MAX)])

void index_add(struct workspace *workspace)
{
    LIST_INSERT_HEAD(WITH_ID_LIKE(workspace->record.id), workspace, among_ids);
    LIST_INSERT_HEAD(WITH_NAME_LIKE(workspace->record.name), workspace, among_names);
}

void index_remove(struct workspace *workspace)
{
    LIST_REMOVE(workspace, among_ids);
    LIST_REMOVE(workspace, among_names);
}

struct workspace *workspace_by_prefix(const char *text)
{
    struct workspace *workspace;

    LIST_FOREACH(workspace, WITH_ID_LIKE(text), among_ids)
        if (strncmp(workspace->record.id, text, JOB_PREFIX_LEN) == 0)
            break;
    return workspace;
}

struct workspace *workspace_by_id(const char *id)
{
    struct workspace *workspace;

    LIST_FOREACH(workspace, WITH_ID_LIKE(id ?: ""), among_ids)
        if (streq(workspace->record.id, id))
            break;
    return workspace;
}

static bool is_meant(const struct workspace *workspace, const char *id_or_name)
{
    return workspace->record.state != WORKSPACE_DESTROYED &&
           record_answers_to(&workspace->record, id_or_name);
}

struct workspace *workspace_find(const char *id_or_name)
{
    struct workspace *workspace, *oldest = NULL;

    LIST_FOREACH(workspace, WITH_ID_LIKE(id_or_name), among_ids)
        if (is_meant(workspace, id_or_name))
            return workspace;
    LIST_FOREACH(workspace, WITH_NAME_LIKE(id_or_name), among_names)
        if (is_meant(workspace, id_or_name))
            oldest = workspace;
    return oldest;
}

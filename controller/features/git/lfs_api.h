/*
 * The remote's Git LFS server: its batch API, and the links that it gives out. A link may lead to
 * any public host, and to a local one that the owner has named. The token goes only to the
 * remote's.
 */
#pragma once

#include "controller/base/http_client.h"
#include "controller/features/git/remote.h"
#include "lib/base/digest.h"
#include "lib/json/json.h"

#define LFS_POINTER_MAX 1024 /* by the specification */
#define LFS_BATCH_MAX 100

struct lfs_object {
    char oid[SHA256_HEX_SIZE];
    int64_t size;
};

/* Both are false if they are given anything else. */
bool lfs_parse_object(struct slice oid, struct slice size, struct lfs_object *object);
bool lfs_parse_pointer(struct slice file, struct lfs_object *object);

/* Sets present[i] for each of at most LFS_BATCH_MAX objects. */
int lfs_ask_present(const struct git_remote *remote, const struct lfs_object *objects, size_t count,
                    bool *present, struct error *err);

/* The response's body is the object. If the repository has moved, `remote` follows it. */
int lfs_download(struct git_remote *remote, const struct lfs_object *object,
                 struct http_response *response, struct error *err);

/* Gives the server's directions for lfs_upload, or NULL if it has the object. */
int lfs_plan_upload(const struct git_remote *remote, const struct lfs_object *object,
                    cJSON **actions, struct error *err);
int lfs_upload(const struct git_remote *remote, const struct lfs_object *object,
               const cJSON *actions, int file, struct error *err);

/*
 * Appends, a line each, the headers for a request to `origin`: those that the server gave with its
 * link, which may be NULL, and the token if that is where it belongs.
 */
int lfs_link_headers(const struct git_remote *remote, const char *origin, const cJSON *given,
                     struct buf *headers, struct error *err);

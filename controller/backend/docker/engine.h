/*
 * The Docker Engine's API, at a version that both sides speak. Paths leave out the version.
 *
 * A refusal fails with the engine's own message: -ENOENT for 404, -EEXIST for 409, else -EREMOTE.
 * An engine that cannot be reached gives -EHOSTDOWN.
 */
#pragma once

#include "controller/base/http_client.h"
#include "lib/json/json.h"

#define ENGINE_ID_MAX 128

struct engine_info {
    char id[ENGINE_ID_MAX];
    int64_t cpus;
    bool cgroup_v2;
    bool is_rootless;  /* its root is the owner, and its "host" network is not the machine's */
    bool shares_files; /* it runs on this kernel, so a bind mount is as good as a volume */
    bool is_beside;    /* and the controller is in no container, so it sees the machine's network */
};

/* Asks once, and again after the engine has been out of reach. */
int engine_info(struct engine_info *info, struct error *err);

/* `body` and `reply` may be NULL. */
int engine_call(const char *method, const char *path, const cJSON *body, cJSON **reply,
                struct error *err);

/* For a reply that is read as it comes. Sets no time limit. */
int engine_open(const char *method, const char *path, const cJSON *body,
                struct http_response *response, struct error *err);

/* Posts a tar. The engine may still fail after it has said yes, so look for the outcome. */
int engine_upload(const char *path, struct slice tar, struct error *err);

/* The same for one of any size, in parts, with no time limit. The caller closes the stream. */
int engine_begin_upload(const char *path, struct stream **upload, struct error *err);
int engine_upload_part(struct stream *upload, struct slice part);
int engine_end_upload(struct stream *upload, struct error *err);

/* Posts, and then hands out the connection itself, as exec and attach do. */
int engine_hijack(const char *path, const cJSON *body, struct stream **stream, struct error *err);

/* Reads the answer to such a post, and leaves whatever came after its headers unread. */
int engine_read_upgrade(struct stream *connection, struct error *err);

/* `path` with a query that keeps only what has the label, for the caller to free. */
char *engine_filter_by_label(const char *path, const char *label);

void engine_close(void);

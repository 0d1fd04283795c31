/*
 * A push in git's own words: what `git push` inside asks for and is told (gitprotocol-pack(5)), and
 * what `git push --porcelain` on the host reports. No policy is here.
 */
#pragma once

#include "controller/features/git/url.h"
#include "lib/io/stream.h"
#include "lib/json/json.h"

#define PUSH_REFS_MAX 1000
#define PUSH_OPTIONS_MAX 32
#define PUSH_OPTION_MAX 1000
#define PUSH_REF_SIZE (sizeof("refs/heads/") + GIT_BRANCH_MAX)
#define PUSH_REASON_SIZE 256
#define GIT_ID_SIZE (GIT_SHA256_DIGITS + 1)

struct ref_update {
    char ref[PUSH_REF_SIZE];
    char old_id[GIT_ID_SIZE];       /* "" if the ref is new */
    char new_id[GIT_ID_SIZE];       /* "" to delete it */
    bool is_forced;                 /* it rewrites or deletes, as the owner allows */
    char refusal[PUSH_REASON_SIZE]; /* ours or the remote's; "" while there is none */
};

struct push_request {
    struct ref_update *updates;
    size_t count;
    cJSON *options; /* strings, or NULL */
    bool is_atomic;
};

#define FOR_EACH_UPDATE(update, request)                                                           \
    for (struct ref_update * (update) = (request)->updates;                                        \
         (update) && (update) < (request)->updates + (request)->count; (update)++)

/* The same, less those that are refused. */
#define FOR_EACH_STANDING(update, request)                                                         \
    FOR_EACH_UPDATE(update, request)                                                               \
        if (!*(update)->refusal)

struct ref_update *push_request_add(struct push_request *request); /* zeroed */
void push_request_free(struct push_request *request);

/* Keeps what fits on one line. */
void ref_update_refuse(struct ref_update *update, struct slice reason);

/* Fills the zeroed `request`, which has no update if git has nothing to push. Any pack follows. */
int push_wire_read_request(struct stream *git, struct push_request *request, struct error *err);

/* Refuses each standing update that the report does not show to have arrived. */
void push_wire_read_porcelain(struct slice report, struct push_request *request);

/* These append packets. `refs` has lines of "ID REF". The first two open a conversation. */
void push_wire_advertise(struct buf *out, struct slice refs, const char *object_format);
void push_wire_refuse(struct buf *out, const char *why);
void push_wire_say(struct buf *out, struct slice line);
void push_wire_report(struct buf *out, const struct push_request *request);

/* The controller's end of one run of berth-copier: see lib/protocol/copier.h. */
#pragma once

#include "controller/backend/backend.h"
#include "lib/protocol/copier.h"

#define HELPER_ID_SIZE 14
#define ARCHITECTURE_MAX 65

/* Zeroed is unused. */
struct copier {
    const struct backend *backend;
    char id[HELPER_ID_SIZE];
    struct stream *stream;

    char architecture[ARCHITECTURE_MAX]; /* of the machine that it runs on */
    bool has_image;                      /* the source's system has its image's files */

    struct stream *input;
    struct fiber_group feeder;
    int input_failure;
};

struct copier_request {
    const struct record *from, *to; /* to pack, there is no `to`; and to unpack, no `from` */
    bool with_image, with_logins;
};

/* Any of these may be NULL. */
struct copier_listener {
    const struct rpc_progress *progress;
    int (*data)(void *context, struct slice bytes, struct error *err);
    int (*source_read)(void *context, struct error *err);
    void *context;
};

/* Returns once it is ready. It has copied nothing yet. */
int copier_start(struct copier *copier, const struct copier_request *request, struct error *err);

/* Lets it work, and returns its result. `input` is its data, or NULL. */
int copier_run(struct copier *copier, struct stream *input, const struct copier_listener *listener,
               cJSON **result, struct error *err);

void copier_end(struct copier *copier);
#define AUTO_COPIER CLEANUP(copier_end)

/* Removes the runtime of a helper, even for a caller that was cancelled. */
void copier_remove_helper(const struct backend *backend, char *id);

/* Its frames, which the controller and its verbs also use between them. */
int copier_send(struct stream *stream, enum copier_frame type, struct slice payload);

/* The last of them: the result, or if `r` is negative, the failure. */
void copier_send_outcome(struct stream *stream, int r, const cJSON *result,
                         const struct error *err);

/* Hands each frame to the listener until one of the type `last`, whose JSON it returns. */
int copier_follow(struct stream *stream, enum copier_frame last,
                  const struct copier_listener *listener, cJSON **json, struct error *err);

/* Adds a sentence to the array `notes` for each thing that a result says was left out. */
void copier_note_omissions(const cJSON *result, cJSON *notes);

/*
 * One spare: a hidden workspace that runs, in which nothing has been done, and which becomes the
 * next one that is asked for. The life cycle treats it as any other until then.
 */
#pragma once

#include "controller/workspace/workspace.h"
#include "lib/base/digest.h"

struct spare {
    struct workspace *workspace; /* a reference, or NULL */
    unsigned epoch;              /* how often settings and fences had changed before it was made */
    char sources[SHA256_HEX_SIZE]; /* a digest of all else that it was made from */
};

/* Takes the record. */
int spare_make(struct spare *spare, struct record *record, const char *language, struct error *err);
void spare_discard(struct spare *spare);

/* Deletes an earlier controller's, once it is known to be unused: berth.db may be a backup. */
void spare_clear_leftover(struct workspace *workspace);

/* Whether it can become `wanted`, as far as can be told without waiting. */
bool spare_fits(const struct spare *spare, const struct record *wanted);

/* That its images, proxies and authorities are still the owner's. It may be taken meanwhile. */
int spare_check_sources(struct spare spare, struct error *err);

/* For one that fits. Returns its workspace, locked until that is `wanted` in all but its id. */
struct workspace *spare_take(struct spare *spare, const struct record *wanted);

/* Makes every spare that exists unfit. */
void spares_outdate(void);
unsigned spares_epoch(void);

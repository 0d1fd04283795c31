/*
 * One live interpreter: a job that runs a driver, and the conversation with that driver.
 *
 * Its standard streams are the user's. Requests reach it on descriptor 3 and replies leave on 4,
 * one line each. A driver and the agent come from one bundle, so no version is exchanged.
 *
 *   run FILE      run the code in FILE, and print the value of a last expression
 *   check FILE    parse it, and run none of it
 *   saved FILE    FILE is a module that is new or has changed
 *   prepare PATH  follows the last `saved`. PATH is the filename of the next `run`, or empty
 *   path VALUE    the login profile now gives this PATH
 *   set NAME=VALUE  a variable of Berth's, such as a secret's placeholder, is new or has changed
 *
 *   image BASE64          a figure, as a PNG
 *   invalid LINE MESSAGE  the code does not parse
 *   done STATUS           the end of each answer; also sent once at the start, when ready
 *
 * SIGINT asks a driver to abandon a `run`. The user's code can write replies too, so they are
 * trusted no more than it is.
 */
#pragma once

#include "agent/code/language.h"
#include "agent/exec/job.h"
#include "lib/io/budget.h"

#define ANSWER_IMAGES_MAX 16
#define ANSWER_MESSAGE_MAX 512

/* What a driver said before `done`. Zeroed is empty. */
struct answer {
    int status;
    int64_t invalid_line; /* 0 unless the code does not parse */
    char invalid_message[ANSWER_MESSAGE_MAX];
    struct buf images[ANSWER_IMAGES_MAX];
    struct budget_share image_share;
    size_t image_count, images_dropped;
};

void answer_free(struct answer *answer);

struct interpreter {
    const struct language *language;
    struct job *job;
    char **envp;            /* what it was started with, or has been told of since */
    uint64_t modules_known; /* for modules_next */

    /* The rest is for interpreter.c. */
    struct stream *stream;
    struct fiber_group reader;
    struct answer *answer;
    bool busy;
};

/* Does not wait for it to be ready: interpreter_await does that. */
int interpreter_start(const struct language *language, const char *session_id,
                      struct interpreter **interpreter, struct error *err);

/* Kills it, and all that it started, unless it has ended by itself. Waits until they are gone. */
void interpreter_free(struct interpreter *interpreter);

/* Sends a request and awaits its answer, which goes to `answer` if that is not NULL. */
int interpreter_ask(struct interpreter *interpreter, const char *verb, const char *argument,
                    struct answer *answer);

/* Waits for `done`, and for the output before it. -EPIPE if the interpreter ends instead. */
int interpreter_await(struct interpreter *interpreter, struct answer *answer);

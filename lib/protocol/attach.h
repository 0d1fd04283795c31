/*
 * A person attached to a job: the frames that follow berth/exec and berth/logs, and the client's
 * side of both. docs/internals/protocol.md describes the protocol.
 */
#pragma once

#include "lib/cli/cli.h"
#include "lib/io/stream.h"

#define ATTACH_FRAME_MAX (64 * KIB)

/* The most input that may be sent and not yet acknowledged, so that a signal never queues long. */
#define ATTACH_INPUT_WINDOW (256 * KIB)

enum attach_frame {
    /* To the agent. */
    ATTACH_STDIN = 'i', /* empty at the end of input */
    ATTACH_SIGNAL = 's',
    ATTACH_RESIZE = 'r', /* rows << 16 | columns */

    /* From the agent. */
    ATTACH_STDOUT = 'o',
    ATTACH_STDERR = 'e',
    ATTACH_PAST = 'p',     /* what a terminal was shown long before this client came */
    ATTACH_REPLAYED = 'b', /* and shortly before */
    ATTACH_TAKEN = 't',    /* how much more input has been passed on */
    ATTACH_END = 'x',      /* a RUN without its output */
};

int attach_write(struct stream *stream, enum attach_frame type, struct slice payload);
int attach_write_number(struct stream *stream, enum attach_frame type, uint32_t number);

/* Replaces *payload, and returns the frame's type, or 0 at the end of the stream. */
int attach_read(struct stream *stream, struct buf *payload);

/* The number in a frame that holds one, or else 0. */
uint32_t attach_number(struct slice payload);

/* This process's standard streams and signals, as those of a job. */
struct attach {
    bool terminal;
    bool reads_input;
    bool is_guarded;      /* what it draws on the terminal passes lib/base/screen_guard.h */
    bool outlives_client; /* a signal, or the loss of our output, detaches and is not passed on */

    struct stream *stream; /* that berth/exec gave, which attach_join takes */
    bool is_detached;      /* set by attach_join if the job still runs */
};

/* Adds to the parameters of berth/exec. */
void attach_describe(struct attach *attach, cJSON *params);

/* Returns the job's exit status. `job` is the result of berth/exec. */
int attach_join(struct attach *attach, const cJSON *job, struct error *err);

/* Calls a method of the agent, and gives the stream that follows its result. */
typedef int attach_opener(const struct cli *cli, const char *method, const cJSON *params,
                          struct stream **stream, cJSON **result, struct error *err);

#define ATTACH_OPTION_CWD                                                                          \
    {                                                                                              \
        "cwd", "FOLDER", "where to start, if not /workspace", 'C'                                  \
    }
#define ATTACH_OPTION_ENV                                                                          \
    {                                                                                              \
        "env", "NAME=VALUE", "set a variable; may be repeated", 'e'                                \
    }
#define ATTACH_EXEC_OPTIONS                                                                        \
    CLI_OPTIONS(ATTACH_OPTION_CWD, ATTACH_OPTION_ENV, {"tty", NULL, "run it in a terminal", 't'},  \
                {"no-stdin", NULL, "do not pass standard input on", 'n'})

/*
 * Runs `words` with this process's standard streams and signals, and returns the exit status. One
 * word is a script, several are a command and its arguments, and none starts a shell.
 */
int attach_exec(const struct cli *cli, char *const *words, attach_opener *open, struct error *err);

/* Prints the log of a job or a service; of the latest command if `job` is NULL. */
int attach_logs(const struct cli *cli, const char *job, bool follow, attach_opener *open,
                struct error *err);

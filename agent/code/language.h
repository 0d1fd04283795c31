/* The languages of code sessions. Each is one row here and one driver in image/drivers. */
#pragma once

#include "lib/base/util.h"

struct language {
    const char *name;
    const char *title;
    const char *extension;
    const char *const *command; /* the interpreter, which gets the driver's path next */
    const char *driver;         /* and after that the language's name, if several share it */
    bool shares_driver;
    bool keeps_environment; /* it cannot change its own variables */
    size_t memory;          /* what must be free for it to start and do ordinary work */
    int64_t grace_ms;       /* how long it may take to heed an interrupt */
};

/* For a parameter's choices. */
#define LANGUAGE_NAMES                                                                             \
    "python", "javascript", "typescript", "ruby", "bash", "zsh", "fish", "java", "clojure",        \
        "kotlin", "groovy", "scala"

/* NULL if there is no such language. */
const struct language *language_find(const char *name);

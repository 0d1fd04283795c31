/* Starts an assistant in a workspace, or goes back to the one that runs there. */
#pragma once

#include "controller/client/folders.h"

struct launch {
    const cJSON *assistant;
    char *const *arguments; /* the owner's, ending with NULL */
    const char *key;        /* the variable that has a placeholder, or NULL */
    bool is_detached;       /* set if it still runs */
};

/* Returns its exit status. */
int launch_assistant(const struct cli *cli, const struct folder_workspace *workspace,
                     struct launch *launch, struct error *err);

/* Appends the names of the owner's variables that go in with it. */
void launch_list_variables(const cJSON *assistant, cJSON *names);

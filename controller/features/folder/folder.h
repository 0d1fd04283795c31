/*
 * A folder of the owner's that a workspace was made from, and what Berth remembers of the two in
 * <data>/folders/<workspace id>/. The command line does the work, since only it may see the folder;
 * for a folder that an assistant names, the daemon does.
 */
#pragma once

#include "lib/folder/item.h"
#include "lib/json/json.h"

/* Calls a method of the workspace's agent that takes the stream over. */
struct folder_agent {
    int (*open)(const void *context, const char *id, const char *method, const cJSON *params,
                struct stream **stream, struct error *err);
    const void *context;
};

struct folder {
    char *id, *name; /* of the workspace */
    char *path;
    char *part;  /* its path in its repository, which is "" at the top; NULL if it has none */
    char *store; /* see objects.h */
    cJSON *record;
    int64_t base; /* the number of the one in use: see base.h */
    int lock;
    struct folder_agent agent;
    char *reach; /* while it is copied for an assistant: nothing outside this is read */
};

void folder_free(struct folder *folder);
DEFINE_AUTO(struct folder *, folder_free)
#define AUTO_FOLDER AUTO(folder_free)

/* Refuses what must never be copied. Gives the real path, for the caller to free. */
int folder_check(const char *typed, char **path, struct error *err);

/* `path` is as the owner knows it. The second gives the "folder" or its "part", to free; or NULL.
 */
int folder_remember(const char *id, const char *path, const cJSON *reach, struct error *err);
char *folder_recall(const char *id, const char *what);
void folder_forget(const char *id);

/* Whether its first copy was finished. */
bool folder_is_filled(const char *id);

/* Waits for any other command that has it open. */
int folder_open(const char *id, const char *name, struct folder_agent agent, struct folder **folder,
                struct error *err);

/* Stores `record` and `part`. */
int folder_save(struct folder *folder, struct error *err);

/* Adds a path that was typed for --include to a list. */
int folder_add_include(const char *folder, const char *typed, cJSON *includes, struct error *err);

/* A path in what is remembered, for the caller to free. Those in "scratch/" last for one command.
 */
char *folder_file(const struct folder *folder, const char *name);

/* Sorted lists of files. One that was never stored is empty. */
int folder_load_list(const struct folder *folder, const char *name, struct items *items,
                     struct error *err);
int folder_save_list(const struct folder *folder, const char *name, const struct items *items,
                     struct error *err);

/* Opens a method for a path in /workspace, and takes `params`. */
int folder_call(const struct folder *folder, const char *method, const char *path, cJSON *params,
                struct stream **stream, struct error *err);

/* A path that filename_json wrote, for the caller to free; or NULL. */
char *folder_path_of(const cJSON *spelled);

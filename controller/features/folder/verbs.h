/* The command line's side: creation from a folder, and diff, pull and sync. */
#pragma once

#include "controller/client/folders.h"
#include "controller/features/folder/folder.h"

/* By which the command line tells workspace_create what it is about to stream. */
#define STREAMED_FOLDER "streamed_folder"
#define FOLDER_LIST_METHOD "berth/folder/list"

/* How many entries of a list are shown where they are not the point. */
#define SHORT_LIST 12

extern const struct cli_verb diff_verb, pull_verb, sync_verb;

/* The members of struct folders, and the feature's create_from_cli. */
int create_find_or_make(const struct cli *cli, const struct folder_request *request,
                        struct folder_workspace *found, struct error *err);
int verbs_print_summary(const struct cli *cli, const char *workspace, struct error *err);
int create_from_cli(const struct cli *cli, const char *tool, const cJSON *arguments,
                    struct error *err);

/* Every workspace's {id, name}, with its "folder" if it has one. */
int verbs_list(const struct cli *cli, cJSON **list, struct error *err);

/* For an entry of that list. */
int verbs_open(const struct cli *cli, const cJSON *entry, struct folder **folder,
               struct error *err);

/* Adds each --include to the list. */
int verbs_read_includes(const struct cli *cli, const char *folder, cJSON *includes,
                        struct error *err);

/* What a workspace for this folder is called, for the caller to free. */
char *create_name_for(const char *path);

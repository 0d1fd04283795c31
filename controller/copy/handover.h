/*
 * Files between a workstation and the owner's input and output folders, which are the only host
 * paths that an assistant can reach. The workspace must be awake. Each of these adds to `report`,
 * also when it fails, and sends progress to `request`, which may be NULL.
 */
#pragma once

#include "controller/workspace/workspace.h"
#include "lib/archive/transfer.h"

#define HANDOVER_OUTPUT "/output"

/*
 * Copies `path` into <output folder>/<workspace>/, overwriting nothing: see TRANSFER_NUMBER. Of
 * /output, the contents are copied, and if there are none, no folder is made.
 */
int handover_export(struct workspace *workspace, const char *path, struct mcp_request *request,
                    struct transfer_report *report, struct error *err);

/*
 * Copies what `changes`, an answer to berth/output, names. A change within a folder brings a whole
 * copy of that folder: see TRANSFER_NUMBER_OR_ADD.
 */
int handover_export_changes(struct workspace *workspace, const cJSON *changes,
                            struct transfer_report *report, struct error *err);

/*
 * Copies /output for the first and last time, into a folder named for the workspace. There will be
 * no second try, so a failure keeps the files that had arrived.
 */
int handover_salvage(struct workspace *workspace, struct mcp_request *request,
                     struct transfer_report *report, struct error *err);

/* Something under the input folder. */
struct input {
    char *real; /* with links resolved */
    char *name; /* as it was asked for, from the input folder */
};

/* A guest (auth/principal.h) reaches only the folders there that are named for its workspaces. */
int handover_find_input(const struct principal *principal, const char *source, struct input *input,
                        struct error *err);
void handover_release_input(struct input *input);
#define AUTO_INPUT CLEANUP(handover_release_input)

enum handover_flags {
    HANDOVER_EXTRACT = 1,   /* the input is an archive, to be unpacked there */
    HANDOVER_OVERWRITE = 2, /* otherwise a file that differs is kept */
};

/* Copies it to `path`, which is understood as by cp. */
int handover_import(struct workspace *workspace, const struct input *input, const char *path,
                    unsigned flags, struct mcp_request *request, struct transfer_report *report,
                    struct error *err);

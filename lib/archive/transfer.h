/*
 * Copies a file or a tree over a stream, in constant memory and without blocking the loop.
 *
 * The sender writes a tar archive in chunks, each after its length as four big-endian bytes; then
 * an empty chunk; then a line of JSON that has `error`, or what it left out. The receiver answers
 * with such a line of its own, early if it fails. Names in the archive are relative to the item,
 * which is itself called ".", so only the receiver chooses where the item lands.
 *
 * Neither side trusts the other. The receiver makes only files, folders and links, never follows a
 * link, drops setuid bits and owners, and puts each file in place whole or not at all.
 */
#pragma once

#include "lib/io/stream.h"
#include "lib/json/json.h"

#define TRANSFER_VERSION 1
#define TRANSFER_DEPTH_MAX 128

/* With a limit on bytes comes this one on files, folders and links. */
#define TRANSFER_ENTRIES_MAX 500000

struct transfer_report {
    int64_t file_count, bytes, kept_count, skipped_count;
    cJSON *files;   /* the first few, as the receiver's absolute paths */
    cJSON *kept;    /* the same for the receiver's own that TRANSFER_KEEP has left in place */
    cJSON *skipped; /* the first few {path, reason} */
    size_t files_bytes, kept_bytes;
    struct buf *all_files; /* optional, and the caller's: gets each path, ending with a NUL */
};

void transfer_report_release(struct transfer_report *report);
#define AUTO_TRANSFER_REPORT CLEANUP(transfer_report_release)

void transfer_report_file(struct transfer_report *report, struct slice path, int64_t bytes);
void transfer_report_keep(struct transfer_report *report, struct slice path);
void transfer_report_skip(struct transfer_report *report, struct slice path, const char *reason);

/*
 * Sets files, fileCount and bytes in `object`; kept, keptCount, skipped and skippedCount if there
 * are any; and truncated if a list is shorter than its count.
 */
void transfer_report_describe(const struct transfer_report *report, cJSON *object);

/* Told, in the caller's fiber, how many bytes have passed so far. */
struct transfer_progress {
    void (*update)(int64_t bytes, void *context);
    void *context;
};

struct packer;

struct transfer_source {
    const char *path;  /* followed if it is a link, which those below it are not */
    int64_t max_bytes; /* files that would pass it are left out; 0 for no limit */
    struct transfer_progress progress;

    /* Optional: what makes the entries, in place of a walk of the path. See packer.h. */
    int (*produce)(struct packer *packer, const char *path, struct error *err);
};

/* What happens when a name is taken. Under all but the first, the same content is no conflict. */
enum transfer_conflict {
    TRANSFER_REPLACE,
    TRANSFER_KEEP,

    /*
     * The newcomer becomes name-2, name-3 and so on. A folder is never merged into another: it
     * appears whole or not at all.
     */
    TRANSFER_NUMBER,
    TRANSFER_NUMBER_OR_ADD, /* but an earlier copy that only lacks some files is given them */
};

struct transfer_target {
    /*
     * As for cp: the item goes into `path` under `name` if that is a folder or ends with a slash,
     * and otherwise becomes `path`. With no name, it must be a folder, and is merged into `path`.
     */
    const char *path, *name;
    enum transfer_conflict on_conflict;
    bool all_links;    /* also make links that lead out of the item */
    int64_t max_bytes; /* 0 for no limit */
    struct transfer_progress progress;

    /* Optional: more on why writing failed with this errno, from malloc; or NULL. */
    char *(*explain)(int error);

    /* Optional: asked on another thread, before so much more is stored. A failure ends the copy. */
    struct {
        int (*take)(void *context, int64_t bytes, struct error *err);
        void *context;
    } room;
};

/* Both add to `report`, also when they fail. The other side's failure gives -EREMOTE. */
int transfer_send(struct stream *stream, const struct transfer_source *source,
                  struct transfer_report *report, struct error *err);
int transfer_receive(struct stream *stream, const struct transfer_target *target,
                     struct transfer_report *report, struct error *err);

/* The same for a program that reads or writes a bare tar archive. `write` is given each part. */
int transfer_pack_tar(const struct transfer_source *source,
                      int (*write)(struct stream *stream, struct slice part), struct stream *stream,
                      struct transfer_report *report, struct error *err);
int transfer_unpack_tar(struct stream *stream, const struct transfer_target *target,
                        struct transfer_report *report, struct error *err);

/* A path's last component, to be freed; NULL where that is no name, as in "dir/." and "/". */
char *transfer_item_name(const char *path);

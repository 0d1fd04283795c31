/*
 * What an agent and its controller say to save a checkpoint and to restore one.
 * docs/internals/checkpoints.md describes the conversations.
 *
 * A path here is relative to the workspace, with a NUL in place of each slash, and the workspace
 * itself is the empty path. So paths sort as a walk visits them, and what lies in a folder follows
 * it with nothing in between.
 */
#pragma once

#include "lib/io/stream.h"
#include "lib/json/json.h"

#define CHECKPOINT_FOLLOW_METHOD "berth/checkpoints"
#define CHECKPOINT_SAVE_METHOD "berth/checkpoints/save"
#define CHECKPOINT_RESTORE_METHOD "berth/checkpoints/restore"

#define CHECKPOINT_HELLO_KEY "checkpoints" /* the controller is about to follow this agent */
#define CHECKPOINT_UPTIME_KEY "uptime"     /* of the machine, in seconds, in the reply to a save */
#define CHECKPOINT_MARK_KEY                                                                        \
    "berth/changes" /* in the result of a call that may have changed files */

/* The bytes of the following stream: the agent asks for a save, and is told how it went. */
#define CHECKPOINT_ASK '?'
#define CHECKPOINT_SAVED '+'
#define CHECKPOINT_FAILED '-'

#define CHECKPOINT_DEPTH_MAX 256
#define CHECKPOINT_PIECE_MIN (16 * KIB) /* but for the last of a file, or before a hole */
#define CHECKPOINT_PIECE_MAX (128 * KIB)
#define CHECKPOINT_HASH_SIZE 32 /* SHA-256 */
#define CHECKPOINT_BATCH_SIZE (256 * KIB)

/* A frame is one of these bytes, a length of three, and at most CHECKPOINT_PIECE_MAX more. */
enum frame_type {
    FRAME_END = '.',   /* of a turn */
    FRAME_ENTRY = 'e', /* a struct file_entry; after a file's content, it ends that file */

    /* The agent lists what may have changed. */
    FRAME_SCOPE = 's',  /* a path; the entries that follow are all that there is at and below it */
    FRAME_MAPPED = 'm', /* the number of an inode that may have been written through memory */

    /* The controller asks for contents. */
    FRAME_KNOWN = 'k', /* hashes of pieces that the next file may have, and need not send */
    FRAME_READ = 'r',  /* a path */
    FRAME_SAVED = 'd', /* the number of the latest checkpoint, which is now on disk */

    /* A content, in either direction. */
    FRAME_PIECE = 'p',
    FRAME_SAME = 'h', /* a known piece, by its hash */
    FRAME_HOLE = 'z', /* a length */

    /* The controller restores. The first two say more about the entry that comes next. */
    FRAME_EXPECT = 'x',  /* an entry: what is there now, of which it has a copy */
    FRAME_LINKED = 'l',  /* a path that was another name of the same file */
    FRAME_REMOVE = 'R',  /* a path */
    FRAME_ADJUST = 'A',  /* an entry, of which only mode and owner are to be set */
    FRAME_PUT = 'P',     /* an entry; a regular file's content follows, and FRAME_WHOLE */
    FRAME_WHOLE = 'w',   /* without it, the file is dropped */
    FRAME_OUTCOME = 'o', /* from the agent: JSON */
};

struct frame {
    enum frame_type type;
    struct slice payload;
};

/* Why there is no copy of an entry. These values are stored. */
enum unsaved {
    UNSAVED_NOT = 0,
    UNSAVED_YET = 1, /* it is listed, and has still to be read */
    UNSAVED_TOO_LARGE = 2,
    UNSAVED_UNREADABLE = 3,
    UNSAVED_CHANGING = 4,
    UNSAVED_MOUNT = 5,
    UNSAVED_TOO_DEEP = 6,
    UNSAVED_GONE = 7,
    UNSAVED_NO_ROOM = 8, /* this and the next are the controller's to say */
    UNSAVED_DAMAGED = 9,
};

/* The first is stored. */
enum entry_flags {
    ENTRY_UNSURE = 1,    /* it could change again and look the same: it is very new, or mapped */
    ENTRY_WRITTEN = 2,   /* it was open for writing, so read it even if it looks the same */
    ENTRY_OVERTAKEN = 4, /* a call has been let run since it was listed */
};

#define NANOSECONDS_PER_MS 1000000

/* A file, folder, symbolic link or FIFO. Times are in nanoseconds. */
struct file_entry {
    struct slice path, target;
    int64_t mode, uid, gid;
    int64_t size, mtime;         /* 0 for a folder or a FIFO */
    int64_t ctime, inode, links; /* 0 for all but a regular file */
    int64_t unsaved, flags;
};

/* Numbers have seven bits to a byte, lowest first. */
void checkpoint_put_number(struct buf *out, uint64_t number);
bool checkpoint_take_number(struct slice *bytes, uint64_t *number);

void frame_put(struct buf *out, enum frame_type type, struct slice payload);
void frame_put_number(struct buf *out, enum frame_type type, int64_t number);
void frame_put_entry(struct buf *out, enum frame_type type, const struct file_entry *entry);

/* Takes the first frame off `frames`, if the whole of one is there. */
bool frame_next(struct slice *frames, struct frame *frame);

/* These check all that they read. The entry borrows from the frame. */
bool frame_as_number(const struct frame *frame, int64_t *number);
bool frame_as_entry(const struct frame *frame, struct file_entry *entry);

/* Set `stream`, and zero the rest. */
struct frame_link {
    struct stream *stream;
    struct buf in, out;
    size_t batch_len;
    struct slice rest; /* of the batch, for frame_read */
};

void frame_link_release(struct frame_link *link);
#define AUTO_FRAME_LINK CLEANUP(frame_link_release)

/*
 * Waits for whole frames: up to a FRAME_END, or CHECKPOINT_BATCH_SIZE of them. They last until the
 * next read. Fails with -EPIPE if the stream ends first, and -EPROTO if a frame is too long.
 */
int frame_read_batch(struct frame_link *link, struct slice *frames);
int frame_read(struct frame_link *link, struct frame *frame);

/* Sends `out`. The second does so only if it is large, and otherwise lets other fibers run. */
int frame_flush(struct frame_link *link);
int frame_flush_if_full(struct frame_link *link);

/* Not the workspace itself, not too deep, and with only such names as a folder can hold. */
bool checkpoint_path_is_valid(struct slice path);
int checkpoint_path_compare(struct slice a, struct slice b);

/* Whether `path` is `folder`, or lies below it. */
bool checkpoint_path_is_within(struct slice path, struct slice folder);
void checkpoint_path_append(struct buf *path, struct slice name);

/* As tools spell a path (lib/json/filename.h). A folder's ends with a slash. */
void checkpoint_path_spell(struct buf *out, struct slice path, bool is_folder);
cJSON *checkpoint_path_json(struct slice path, bool is_folder);

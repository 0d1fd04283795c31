/*
 * Where workstations run. A back end makes, from a record, a runtime with Berth's init as its first
 * process, and reaches the agent inside. It keeps no state about workspaces: a runtime is known by
 * its record's id and generation, and is marked with backend_label().
 *
 * Every operation may be repeated: starting what runs, or removing what is gone, succeeds.
 */
#pragma once

#include "controller/base/record.h"
#include "lib/mcp/rpc.h"

#define BUNDLE_DIR "/opt/berth"
#define BUNDLE_INIT "/opt/berth/berth-init"
#define BUNDLE_OUTER "/opt/berth/berth-outer"
#define BUNDLE_FILTER "/opt/berth/berth-filter"
#define BUNDLE_AGENT "/opt/berth/berth-agent"

#define LABEL_CONTROLLER "berth.controller"
#define LABEL_WORKSPACE "berth.workspace"
#define LABEL_GENERATION "berth.generation"
#define LABEL_PROCESS "berth.process"

/* How a start fails where berth-outer cannot build the boundary. */
#define ENOBOUNDARY ENOSYS

#define RUNTIME_STOP_SECONDS 60
#define RUNTIME_TEXT_MAX 128

/* What stands between a runtime and the host. */
enum boundary {
    BOUNDARY_UNKNOWN,
    BOUNDARY_NONE,           /* a privileged container, with a layer of its own for its system */
    BOUNDARY_CONTAINER,      /* root in an unprivileged container, also with such a layer */
    BOUNDARY_USER_NAMESPACE, /* berth-outer */
    BOUNDARY_HARDENED,
};

struct runtime {
    char workspace_id[RUNTIME_TEXT_MAX];
    int64_t generation;
    bool running;                  /* it has processes, even if they are paused */
    bool is_over;                  /* it has ended, and can never start again */
    bool ran_out_of_memory;        /* that is why it ended */
    bool inherited;                /* an earlier process of this controller made it */
    char status[RUNTIME_TEXT_MAX]; /* in the back end's own word */

    /*
     * From `inspect`, as the engine describes it and whatever the record says. Of these, `list`
     * need only say whether the boundary is BOUNDARY_USER_NAMESPACE.
     */
    enum boundary boundary;
    char oci_runtime[RUNTIME_TEXT_MAX];
    bool unfenced;         /* it has a network, and no fence */
    bool refused_boundary; /* it ended with OUTER_EXIT_NO_BOUNDARY */
};

/* An MCP server in an image. Its runtime is that of a record with this id and generation 0. */
struct image_server {
    const char *id, *image;
    const cJSON *args, *env; /* arrays of words, and of NAME=value */
};

struct backend {
    const char *name;
    bool stop_discards_system; /* unless that is a layer in its storage */

    /*
     * Checks that the engine answers, and is the one that record->engine_id names if that is set.
     * Fills in what depends on the engine: its id, the kind of storage, a lower CPU limit.
     */
    int (*prepare)(struct record *record, struct error *err);

    /* Names each part of the storage that is missing, and where it should be. */
    int (*find_storage)(const struct record *record, struct buf *missing, struct error *err);

    /* Makes those parts, empty. Nothing else does. */
    int (*make_storage)(const struct record *record, struct error *err);

    /* Gives the files to the user that the record's profile runs as. No runtime may be running. */
    int (*chown_storage)(const struct record *record, struct error *err);

    /* Makes the runtime, on storage that exists. */
    int (*create)(const struct record *record, const struct rpc_progress *progress,
                  struct error *err);
    int (*start)(const struct record *record, struct error *err);
    int (*stop)(const struct record *record, struct error *err);

    /* Removes the runtime, running or not, and keeps the storage. Uses only id and generation. */
    int (*remove)(const struct record *record, struct error *err);

    /* Deletes the storage. */
    int (*erase)(const struct record *record, struct error *err);

    /* Fails with -ENOENT if the runtime is missing. */
    int (*inspect)(const struct record *record, struct runtime *runtime, struct error *err);

    /* A byte stream to the agent's socket. */
    int (*connect)(const struct record *record, struct stream **stream, struct error *err);

    /*
     * Optional. Before each `create` of a workspace: gets the image that image_id names, or sets
     * that, and keeps the image until `unpin_images` is called without it. That list ends with
     * NULL.
     */
    int (*pin_image)(struct record *record, const struct rpc_progress *progress, struct error *err);
    int (*unpin_images)(const char *const *ids_to_keep, struct error *err);

    /* Optional, and slow. Keeps copies of these images and no others, for `pin_image` to load. */
    int (*copy_images)(const char *const *ids, struct error *err);

    /*
     * In place of those, where only a runtime that has started shows what a name meant. Sets
     * *id, for the caller to free. Until it is stored, `start` must begin the system afresh.
     */
    int (*read_image_id)(const struct record *record, char **id, struct error *err);

    /*
     * Optional, both or neither. The second makes a pinned image of the record's stopped runtime,
     * sets next->image_id, and appends what its user must know. The first fails for what is sure to
     * keep `next` from being made, so that no runtime is stopped for nothing.
     */
    int (*check_save)(const struct record *next, struct error *err);
    int (*save_system)(const struct record *record, struct record *next, struct buf *notice,
                       struct error *err);

    /*
     * Optional. A tar of the files of the record's image, for which the caller removes the runtime
     * of `id`; or with no `id`, of the root of the record's own runtime.
     */
    int (*export_root)(const struct record *record, const char *id, struct stream **tar,
                       struct error *err);

    /* Optional. Deletes a system layer that is not in use. */
    int (*erase_system)(const struct record *record, const char *name, struct error *err);

    /*
     * Optional. Gives a running runtime today's fence (fence.h), as `connect` does. Fails with
     * -ENOTSUP, and says why, if it has none; or with -EAGAIN if that takes a restart.
     */
    int (*fence)(const struct record *record, struct error *err);

    /* With that: appends the report of a running runtime's name filter, which then starts anew. */
    int (*take_network_log)(const struct record *record, struct buf *report, struct error *err);

    /*
     * Optional, both or neither; without them there are no spares. The first appends words that
     * change with whatever `create` would take in besides the record and the settings, and fails if
     * an image is not at hand. The second gives a workstation that runs behind the boundary, and is
     * not in use yet, the record's memory and CPUs.
     */
    int (*describe_sources)(const struct record *record, struct buf *out, struct error *err);
    int (*lower_limits)(const struct record *record, struct error *err);

    /* Optional. Before each call to a workstation. It must not wait. */
    void (*note_use)(void);

    /* Optional. For a back end whose start only asks: waits, and says what for. */
    int (*await_running)(const struct record *record, const struct rpc_progress *progress,
                         struct error *err);

    /* Optional. After a lost connection, gives the back end a moment to learn that it has ended. */
    void (*await_end)(const struct record *record);

    /*
     * The next five are needed of a back end that BERTH_BACKEND can name. This one returns the
     * server's standard input and output. Whatever the outcome, the caller removes its runtime.
     */
    int (*start_server)(const struct image_server *server, struct stream **stream,
                        struct error *err);

    /*
     * Starts berth-copier (lib/protocol/copier.h) on the storage of `from` and `to`, of which
     * either may be NULL, and returns its input and output. As for a server, the caller removes the
     * runtime of `id`.
     */
    int (*start_copier)(const char *id, const struct record *from, const struct record *to,
                        struct stream **stream, struct error *err);

    /*
     * Appends the ids of the record's image, getting it if need be, and pins nothing. The first is
     * fit for image_id. Its `image` may be such an id too.
     */
    int (*identify_image)(const struct record *record, const struct rpc_progress *progress,
                          cJSON *ids, struct error *err);

    /* Every runtime of this controller, in an array for the caller to free. */
    int (*list)(struct runtime **runtimes, size_t *count, struct error *err);

    /* Appends {name, bytes} for each image that is at hand; bytes only if known. */
    int (*list_images)(cJSON *images, struct error *err);

    /* Optional. Given what `list` found, removes what it holds on this machine for any other. */
    void (*tidy)(const struct runtime *runtimes, size_t count);

    /* Optional. Appends the last words of a runtime whose agent did not answer. */
    void (*explain)(const struct record *record, struct buf *out);
};

extern const struct backend docker_backend, attached_backend, kubernetes_backend;

/* Adds the labels by which a runtime is found again, and reads them back. */
void backend_label(cJSON *labels, const char *workspace_id, int64_t generation);
void backend_read_labels(const cJSON *labels, struct runtime *runtime);

/* Images with such a name are built locally. Whatever a registry holds under it is not ours. */
bool backend_image_is_local(const char *name);
bool backend_image_has_tag(const char *name); /* or a digest */

/* NULL if a later Berth wrote the name. */
const struct backend *backend_named(const char *name);

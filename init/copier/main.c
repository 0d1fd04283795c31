/*
 * berth-copier: copies a whole workspace to a new one, or to or from an archive.
 * lib/protocol/copier.h says how it is called.
 *
 * It is two processes. This one may read and make anybody's files, and does no more than that
 * (walker.h, writer.h). All parsing is left to a child that can open nothing (tar.h).
 */
#include "init/copier/confine.h"
#include "init/copier/frames.h"
#include "init/copier/omissions.h"
#include "init/copier/tar.h"
#include "init/copier/walker.h"
#include "init/copier/wire.h"
#include "init/copier/writer.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>

struct request {
    const char *verb, *from_system, *to_system;
    bool with_image, with_logins;
    bool has_image; /* the source has its image's files */
    struct space_limits limits;
};

struct child {
    pid_t pid;
    struct wire wire;
};

typedef int child_work(const struct request *request, struct wire *wire, struct error *err);

static bool image_comes_as_data(const struct request *request)
{
    return request->with_image && !request->has_image;
}

static int child_packs(const struct request *request, struct wire *wire, struct error *err)
{
    struct packer *packer = packer_new(request->with_logins);

    int r = confine_self(err) ?: wire_read_entries(wire, true, packer_sink(packer), err);
    if (r < 0)
        return r;
    frames_write(COPIER_SOURCE_READ, SLICE_NONE);
    r = image_comes_as_data(request) ? unpacker_read_image(packer_sink(packer), err) : 0;
    return r ?: packer_finish(packer, err);
}

static int child_unpacks(const struct request *request, struct wire *wire, struct error *err)
{
    bool is_archive = streq(request->verb, "unpack");

    int r = confine_self(err);
    r = r ?: (is_archive ? unpacker_read_archive : unpacker_read_image)(&wire->sink, err);
    return r ?: wire_finish(wire, err);
}

/* Before anything of a workspace's is opened, so that the child has none of it. */
static int start_child(const struct request *request, child_work *work, struct child *child,
                       struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || (child->pid = fork()) < 0)
        return error_errno(err, "cannot start the copier's other process");
    close(ends[child->pid == 0]);
    child->wire = wire_on(ends[child->pid != 0]);
    if (child->pid > 0)
        return 0;

    int r = work(request, &child->wire, err);
    if (r < 0 && r != -EPIPE)
        frames_write(COPIER_FAILURE, slice_of(err->message));
    _exit(r < 0);
}

/* The child sends all of an archive and its result, so nothing may be said until it has ended. */
static int pack(const struct request *request, struct error *err)
{
    struct child child = {0};
    int status = 0;

    int r = start_child(request, child_packs, &child, err);
    if (r < 0)
        return r;
    r = walker_run(COPIER_FROM, request->from_system, &child.wire.sink, err)
            ?: wire_finish(&child.wire, err);
    close(child.wire.socket);
    waitpid(child.pid, &status, 0);
    if (r == 0 && status != 0)
        return error_set(err, EIO, "the copier's other process has died");
    return r;
}

/* If the child fails it says why first, and the controller heeds only the first failure. */
static int fill(const struct request *request, struct error *err)
{
    bool copies = streq(request->verb, "copy");
    AUTO(writer_free)
    struct writer *writer =
        writer_new(COPIER_TO, request->to_system, copies || request->with_image, request->limits);
    struct child child = {0};

    int r = !copies || image_comes_as_data(request)
                ? start_child(request, child_unpacks, &child, err)
                : 0;
    if (r == 0 && copies)
        r = walker_run(COPIER_FROM, request->from_system, &writer->sink, err);
    if (r == 0 && child.pid)
        r = wire_read_entries(&child.wire, false, &writer->sink, err);
    if (r == 0 && request->with_image && !writer->has[PART_IMAGE])
        r = error_set(err, EBADMSG, "the archive lacks the image that its manifest promises");
    if (r < 0)
        return r;

    frames_write(COPIER_SOURCE_READ, SLICE_NONE);
    if ((r = writer_finish(writer, err)) < 0)
        return r;
    AUTO_JSON cJSON *result = omissions_take();
    frames_write_json(COPIER_RESULT, result);
    return 0;
}

static int read_request(const cJSON *json, struct request *request, struct error *err)
{
    *request = (struct request){.verb = json_get_string(json, "verb"),
                                .from_system = json_get_string(json, "fromSystem"),
                                .to_system = json_get_string(json, "toSystem"),
                                .with_image = json_get_bool(json, "image", false),
                                .with_logins = json_get_bool(json, "logins", false)};

    if (json_get_int(json, "version", 0) != COPIER_VERSION ||
        space_parse_limits(slice_of(json_get_string(json, "disk")), &request->limits) < 0)
        return error_set(err, EPROTO,
                         "Berth's image is of another version than its controller; the owner must "
                         "run `berth setup`, or build BERTH_IMAGE again");
    if (request->from_system) {
        AUTO_FREE char *image = part_folder(PART_IMAGE, COPIER_FROM, request->from_system);

        request->has_image = access(image, F_OK) == 0;
    }
    return 0;
}

static int run(struct error *err)
{
    AUTO_JSON cJSON *json = NULL;
    struct request request = {0};
    struct utsname machine;

    int r =
        json_parse(frames_read(COPIER_REQUEST), &json, err) ?: read_request(json, &request, err);
    if (r < 0)
        return r;
    uname(&machine);
    AUTO_JSON cJSON *ready = JSON_OF({"architecture", json_string(machine.machine)},
                                     {"hasImage", json_bool(request.has_image)});
    frames_write_json(COPIER_READY, ready);
    frames_read(COPIER_GO);
    return streq(request.verb, "pack") ? pack(&request, err) : fill(&request, err);
}

int main(void)
{
    struct rlimit files;
    struct error err;

    /* Each level of folders takes a few descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    umask(0);
    if (run(&err) == 0)
        return EXIT_SUCCESS;
    frames_write(COPIER_FAILURE, slice_of(err.message));
    return EXIT_FAILURE;
}

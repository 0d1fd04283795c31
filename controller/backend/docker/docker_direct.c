#include "controller/backend/docker/docker_direct.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/io/net.h"
#include "lib/mcp/rpc.h"
#include "lib/protocol/call_back.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#define TOKEN_DIGITS 32
#define CREATION_SECONDS 5 /* a younger folder may be for a container that is being made */

/* `data_dir` is the data folder as the controller sees it, or as the engine does. */
static char *folder_in(const char *data_dir, const struct record *record)
{
    AUTO_FREE char *name = docker_container_name(record->id, record->generation);

    return xasprintf("%s/sockets/%s", data_dir, name);
}

int docker_direct_mend(const struct record *record, struct error *err)
{
    AUTO_FREE char *folder = folder_in(settings.data_dir, record);

    int r = fs_mkdirs(folder, 0755, err);
    if (r == 0 && chmod(folder, 0755) < 0)
        return error_errno(err, "cannot prepare %s", folder);
    return r;
}

/* Another runtime may have a kernel of its own, and a task is gone before the saving would tell. */
static bool would_serve(const struct record *record, const struct engine_info *engine)
{
    enum storage storage =
        record->storage ?: record_choice(storage_names, settings.storage, STORAGE_BIND);

    return engine->shares_files && storage != STORAGE_VOLUME && !record->runtime && !record->leased;
}

int docker_direct_mount(const struct record *record, const struct engine_info *engine,
                        const char *target, cJSON *mounts, struct error *err)
{
    AUTO_FREE char *source = folder_in(settings.host_data_dir ?: settings.data_dir, record);

    if (!would_serve(record, engine))
        return 0;
    json_set_bool(docker_add_mount(mounts, "bind", source, target), "ReadOnly", true);
    return docker_direct_mend(record, err);
}

static int open_folder(const struct record *record)
{
    AUTO_FREE char *path = folder_in(settings.data_dir, record);

    return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool docker_direct_is_offered(const struct record *record)
{
    AUTO_CLOSE int folder = open_folder(record);

    return folder >= 0;
}

/* Root inside may have remounted the folder and put a link in it, so none is followed. */
static int listen_in(int folder, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/" CALL_BACK_SOCKET, folder);
    struct net_address address;

    unlinkat(folder, CALL_BACK_SOCKET, 0);
    AUTO_CLOSE int listener = net_unix_address(path, &address, err) ?: net_listen(&address);
    if (listener < 0)
        return error_sys(err, listener, "cannot listen for the agent");

    /* The agent's user need not be the owner. The data folder keeps the host's other users out. */
    if (fchmodat(folder, CALL_BACK_SOCKET, 0666, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "cannot open the socket to the agent");
    return TAKE_FD(listener);
}

/* The agent has called and spoken before it replies, so there is nothing to wait for. */
static int take_call(int listener, const char *token, struct stream **stream, struct error *err)
{
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    char said[TOKEN_DIGITS];

    if (fd < 0 || read(fd, said, sizeof(said)) != sizeof(said) ||
        !digest_equal_secret(SLICE(said, sizeof(said)), slice_of(token)))
        return error_set(err, EPROTO, "the first to call back was not the agent");
    *stream = stream_from_socket(TAKE_FD(fd));
    return 0;
}

int docker_direct_connect(const struct record *record, struct stream *relay, struct stream **stream,
                          struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject();
    char token[TOKEN_DIGITS + 1];

    AUTO_CLOSE int folder = open_folder(record);
    if (folder < 0)
        return error_errno(err, "cannot open the runtime's folder in sockets/");
    AUTO_CLOSE int listener = listen_in(folder, err);
    if (listener < 0)
        return listener;

    random_hex(token, sizeof(token));
    json_set_string(params, "token", token);
    int r = rpc_call(relay, CALL_BACK_METHOD, params, NULL, err)
                ?: take_call(listener, token, stream, err);
    unlinkat(folder, CALL_BACK_SOCKET, 0);
    return r;
}

void docker_direct_remove(const struct record *record)
{
    AUTO_FREE char *path = folder_in(settings.data_dir, record);
    AUTO_CLOSE int folder = open_folder(record);

    if (folder < 0)
        return;
    unlinkat(folder, CALL_BACK_SOCKET, 0);
    rmdir(path);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void docker_direct_tidy(const struct runtime *runtimes, size_t count)
{
    AUTO_FREE char *path = settings_data_path("sockets");
    AUTO(closedir) DIR *folders = opendir(path);
    AUTO_FREE char **in_use = xcalloc(count + 1, sizeof(*in_use));
    struct stat st;

    for (size_t i = 0; i < count; i++)
        in_use[i] = docker_container_name(runtimes[i].workspace_id, runtimes[i].generation);
    qsort(in_use, count, sizeof(*in_use), compare_names);
    for (struct dirent *entry; folders && (entry = readdir(folders));)
        if (!bsearch(&(char *){entry->d_name}, in_use, count, sizeof(*in_use), compare_names) &&
            fstatat(dirfd(folders), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
            time(NULL) - st.st_mtime > CREATION_SECONDS)
            unlinkat(dirfd(folders), entry->d_name, AT_REMOVEDIR);
    while (count)
        free(in_use[--count]);
}

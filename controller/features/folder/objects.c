#include "controller/features/folder/objects.h"

#include "controller/base/disk.h"
#include "controller/features/folder/git_output.h"
#include "lib/base/fs.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <sys/stat.h>

#define ROOM_CHECKED_EVERY (16 * MIB)
#define MERGED_BYTES_MAX (64 * (off_t)MIB)
#define HEADER_LINE_MAX 128
#define CONFLICTS_MAX 127 /* git merge-file's exit code counts them */

/* Larger files are streamed, and count as binary. Names are checked before they get here. */
static const char config[] = "[core]\nrepositoryformatversion = 1\nbare = true\ncompression = 1\n"
                             "bigFileThreshold = 64m\nquotePath = false\n"
                             "[extensions]\nobjectformat = sha256\n[gc]\nauto = 0\n";

static const char *hex_of(const struct version *version, char hex[GIT_ID_SIZE])
{
    base16_encode_update(hex, sizeof(version->id), version->id);
    hex[GIT_ID_SIZE - 1] = '\0';
    return hex;
}

int objects_create(const struct folder *folder, struct error *err)
{
    AUTO_GIT struct local_git init = {
        WORDS("init", "--quiet", "--bare", "--template=", "--object-format=sha256"),
        .own = folder->store};
    AUTO_FREE char *file = xasprintf("%s/config", folder->store);

    return local_git_run(&init, err) ?: fs_replace(file, slice_of(config), 0600, err);
}

void objects_free(struct objects *objects)
{
    pack_free(&objects->pack);
    wire_free(&objects->wire);
    local_git_free(&objects->git);
}

static int start(struct objects *objects, const char *const *arguments, struct error *err)
{
    if (objects->wire.stream)
        return 0;
    objects->git = (struct local_git){arguments, .own = objects->folder->store};
    int r = local_git_start(&objects->git, err);
    objects->wire.stream = objects->git.talk;
    return r;
}

/* If git has stopped listening, its own words say why. */
static int feed(struct objects *objects, struct slice bytes, struct error *err)
{
    int r = 0;

    objects->unchecked_bytes += bytes.len;
    if (objects->unchecked_bytes >= ROOM_CHECKED_EVERY) {
        objects->unchecked_bytes = 0;
        r = disk_check_room(objects->folder->store, ROOM_CHECKED_EVERY, err);
    }
    if (r == 0 && (r = wire_put_bytes(&objects->wire, bytes, err)) < 0)
        return local_git_finish(&objects->git, err) ?: r;
    return r;
}

static int read_content(struct wire *from, char *data, size_t size, struct error *err)
{
    int r = wire_get_bytes(from, data, size, err);

    return r < 0 ? error_wrap(err, r, "cannot read all of a file, which may have been changing")
                 : 0;
}

static int add_to_pack(struct pack *pack, struct item *item, struct wire *from, struct wire *copy,
                       struct error *err)
{
    AUTO_FREE char *data = xmalloc(item->size + 1);
    struct slice content = SLICE(data, item->size);
    struct sha256_ctx id;

    int r = read_content(from, data, content.len, err);
    if (r == 0 && copy)
        r = wire_put(copy, item, err) ?: wire_put_bytes(copy, content, err);
    if (r < 0)
        return r;
    version_begin_id(&id, item->size);
    sha256_update(&id, content.len, (const uint8_t *)data);
    sha256_digest(&id, sizeof(item->version.id), item->version.id);
    return pack_add(pack, &item->version, content, err);
}

static int add_by_git(struct objects *objects, struct item *item, struct wire *from,
                      struct wire *copy, struct error *err)
{
    AUTO_FREE char *command = xasprintf("blob\ndata %llu\n", (unsigned long long)item->size);
    AUTO_FREE char *chunk = xmalloc(MIN(item->size, ITEM_CHUNK) + 1);
    struct sha256_ctx id;

    version_begin_id(&id, item->size);
    int r = start(objects, WORDS("fast-import", "--quiet", "--done", "--depth=0"), err)
                ?: feed(objects, slice_of(command), err);
    if (r == 0 && copy)
        r = wire_put(copy, item, err);
    for (uint64_t left = item->size; r == 0 && left;) {
        struct slice bytes = SLICE(chunk, MIN(left, ITEM_CHUNK));

        if ((r = read_content(from, chunk, bytes.len, err)) < 0)
            return r;
        sha256_update(&id, bytes.len, (const uint8_t *)chunk);
        r = feed(objects, bytes, err) ?: copy ? wire_put_bytes(copy, bytes, err) : 0;
        left -= bytes.len;
    }
    sha256_digest(&id, sizeof(item->version.id), item->version.id);
    return r;
}

int objects_add(struct objects *objects, struct item *item, struct wire *from, struct wire *copy,
                struct error *err)
{
    return objects->pack.folder && pack_has_room(&objects->pack, item->size)
               ? add_to_pack(&objects->pack, item, from, copy, err)
               : add_by_git(objects, item, from, copy, err);
}

int objects_finish(struct objects *objects, struct error *err)
{
    int r = pack_finish(&objects->pack, err);
    if (r < 0 || !objects->wire.stream)
        return r;
    buf_puts(&objects->wire.unsent, "done\n");
    r = wire_flush(&objects->wire, err);
    return local_git_finish(&objects->git, err) ?: r;
}

/* Git answers "ID blob SIZE", the content, and a newline. */
int objects_send(struct objects *objects, const struct item *item, struct wire *to,
                 struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(HEADER_LINE_MAX);
    AUTO_FREE char *chunk = xmalloc(ITEM_CHUNK);
    struct item sized = *item;
    char hex[GIT_ID_SIZE];
    int64_t left;

    int r = start(objects, WORDS("cat-file", "--batch"), err);
    if (r < 0)
        return r;
    if (stream_write_line(objects->git.talk, slice_of(hex_of(&item->version, hex))) < 0 ||
        stream_read_line(objects->git.talk, &line) <= 0 ||
        (left = git_output_blob_size(buf_slice(&line), hex)) < 0)
        return error_set(err, EIO, "%s has lost the object %s", objects->folder->store, hex);

    sized.size = (uint64_t)left;
    for (r = wire_put(to, &sized, err); r == 0 && left > 0; left -= (int64_t)ITEM_CHUNK) {
        size_t len = MIN((size_t)left, ITEM_CHUNK);

        r = wire_get_bytes(&objects->wire, chunk, len, err)
                ?: wire_put_bytes(to, SLICE(chunk, len), err);
    }
    return r ?: wire_get_bytes(&objects->wire, chunk, 1, err);
}

static void add_commit(struct buf *script, const struct items *changes, const char *ref,
                       bool of_old)
{
    static const char *const modes[] = {[FILE_PLAIN] = "100644", "100755", "120000"};
    char hex[GIT_ID_SIZE];

    buf_printf(script, "commit %s\ncommitter Berth <> %lld +0000\ndata 0\n", ref,
               (long long)wall_ms() / 1000);
    for (size_t i = 0; i < changes->count; i++) {
        const struct version *version = of_old ? &changes->at[i].old : &changes->at[i].version;

        if (!version->type)
            continue;
        buf_printf(script, "M %s %s \"", modes[version->type], hex_of(version, hex));
        for (const char *c = changes->at[i].path; *c; c++)
            if (strchr("\"\\\n", *c))
                buf_printf(script, "\\%03o", *c);
            else
                buf_putc(script, *c);
        buf_puts(script, "\"\n");
    }
}

static int import(const struct folder *folder, const struct buf *script, struct error *err)
{
    AUTO_GIT struct local_git git = {WORDS("fast-import", "--quiet", "--force"),
                                     .own = folder->store, .input = buf_slice(script)};

    return buf_check(script, "the list of changes", err) ?: local_git_run(&git, err);
}

int objects_keep_old(const struct folder *folder, const struct items *changes, const char *ref,
                     struct error *err)
{
    AUTO_BUF struct buf script = {0};

    add_commit(&script, changes, ref, true);
    return import(folder, &script, err);
}

int objects_diff(const struct folder *folder, const struct items *changes,
                 const char *const *options, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf script = {0}, words = {0};

    add_commit(&script, changes, "refs/compared/old", true);
    add_commit(&script, changes, "refs/compared/new", false);
    buf_add_string(&words, slice_of("diff-tree"));
    while (*options)
        buf_add_string(&words, slice_of(*options++));
    for (options = WORDS("-r", "-M", "refs/compared/old", "refs/compared/new"); *options;)
        buf_add_string(&words, slice_of(*options++));

    AUTO_FREE char **arguments = buf_to_vector(&words);
    AUTO_GIT struct local_git git = {(const char *const *)arguments, .own = folder->store};
    int r = import(folder, &script, err) ?: local_git_run(&git, err);
    buf_append(out, buf_slice(&git.output));
    return r;
}

/* Returns 1 if it is too large to be merged. */
static int write_out(const struct folder *folder, const struct version *version, const char *file,
                     struct error *err)
{
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    char hex[GIT_ID_SIZE];
    AUTO_GIT struct local_git git = {WORDS("cat-file", "blob", hex_of(version, hex)),
                                     .own = folder->store, .out = fd};

    if (fd < 0)
        return error_errno(err, "cannot write %s", file);
    return local_git_run(&git, err) ?: lseek(fd, 0, SEEK_END) > MERGED_BYTES_MAX;
}

int objects_merge(const struct folder *folder, const struct version *const versions[3],
                  const char *const labels[3], struct version *result, struct error *err)
{
    AUTO_FREE char *ours = folder_file(folder, "scratch/ours"),
                   *base = folder_file(folder, "scratch/base"),
                   *theirs = folder_file(folder, "scratch/theirs");
    AUTO_GIT struct local_git merge = {WORDS("merge-file", "-q", "-L", labels[0], "-L", labels[1],
                                             "-L", labels[2], ours, base, theirs),
                                       .own = folder->store};
    AUTO_GIT struct local_git add = {WORDS("hash-object", "-w", "--no-filters", ours),
                                     .own = folder->store};

    int r = write_out(folder, versions[0], ours, err) ?: write_out(folder, versions[1], base, err);
    r = r ?: write_out(folder, versions[2], theirs, err) ?: local_git_try(&merge, err);
    if (r != 0 || merge.exit_code > CONFLICTS_MAX)
        return r < 0 ? r : MERGED_NOT;
    if ((r = local_git_run(&add, err)) < 0)
        return r;
    if (!git_output_version(slice_of(local_git_line(&add)), result))
        return error_set(err, EIO, "git hash-object gave no id");
    return merge.exit_code ? MERGED_WITH_MARKERS : MERGED_CLEANLY;
}

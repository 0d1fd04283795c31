#include "controller/features/fork/manifest.h"

#include "lib/base/units.h"
#include "lib/base/version.h"

#include <stdio.h>
#include <tar.h>

#define MEMBER "manifest.json"
#define FORMAT "berth-workspace"
#define MANIFEST_MAX (256 * KIB)
#define WORD_MAX 512
#define MEMORY_MIN (64 * (int64_t)MIB)
#define MILLICPUS_MIN 10

/* Its numbers are in octal digits. */
struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type;
    char link[100], magic[6], version[2], unused[247];
};

static const struct {
    const char *magic, *program;
} compressions[] = {
    {"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd\x37zXZ", "xz"}, {"BZh", "bzip2"}};

void manifest_free(struct manifest *manifest)
{
    cJSON_Delete(TAKE_PTR(manifest->json));
}

static cJSON *to_json(const struct manifest *manifest)
{
    char when[UNITS_TEXT_SIZE];
    cJSON *ids = cJSON_Duplicate(manifest->image_ids, true);

    while (cJSON_GetArraySize(ids) > MANIFEST_IDS_MAX)
        cJSON_DeleteItemFromArray(ids, MANIFEST_IDS_MAX);
    return JSON_OF(
        {"format", json_string(FORMAT)}, {"version", json_int(MANIFEST_VERSION)},
        {"berth", json_string(BERTH_VERSION)},
        {"savedAt", json_string(units_format_time(wall_ms(), when))},
        {"name", json_string(manifest->name)},
        {"architecture", json_string(manifest->architecture)},
        {"profile", json_string(profile_names[manifest->profile])},
        {"network", json_string(network_names[manifest->network])},
        {"memory", json_int(manifest->memory)}, {"millicpus", json_int(manifest->millicpus)},
        {"storageDriver", manifest->storage_driver ? json_string(manifest->storage_driver) : NULL},
        {"hasSystem", json_bool(manifest->has_system)},
        {"image", JSON_OF({"name", json_string(manifest->image)},
                          {"isDefault", json_bool(manifest->image_is_default)}, {"ids", ids},
                          {"isIncluded", json_bool(manifest->has_image)})},
        {"features", cJSON_Duplicate(manifest->traits, true)});
}

static size_t padded(size_t len)
{
    return roundup(len, sizeof(struct tar_header));
}

int manifest_write(const struct manifest *manifest, struct buf *out, struct error *err)
{
    struct tar_header header = {MEMBER,
                                "0000644",
                                "0000000",
                                "0000000",
                                .type = REGTYPE,
                                .magic = TMAGIC,
                                .version = {'0', '0'}};
    AUTO_JSON cJSON *json = to_json(manifest);
    AUTO_BUF struct buf text = BUF_LIMITED(MANIFEST_MAX);
    unsigned sum = 0;

    json_print(&text, json);
    snprintf(header.size, sizeof(header.size), "%011o", (unsigned)text.len);
    snprintf(header.time, sizeof(header.time), "%011o", (unsigned)(wall_ms() / 1000));
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);

    buf_append(out, SLICE(&header, sizeof(header)));
    buf_append(out, buf_slice(&text));
    for (size_t i = text.len; i < padded(text.len); i++)
        buf_putc(out, '\0');
    return buf_check(&text, "its manifest", err);
}

static int refuse_foreign(struct slice start, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(compressions); i++)
        if (slice_starts_with(start, compressions[i].magic))
            return error_set(
                err, EBADMSG,
                "the archive is compressed; run `%s -dc <FILE | berth workspace load -`",
                compressions[i].program);
    return error_set(err, EBADMSG,
                     "this is no archive of `berth workspace save`, which begins with " MEMBER);
}

/* Returns the size of the member. */
static int read_header(struct stream *archive, struct error *err)
{
    struct tar_header header = {0};
    size_t size = 0;

    int r = stream_read_exact(archive, &header, sizeof(header));
    struct slice digits = SLICE(header.size, sizeof(header.size));
    digits.len = slice_span(digits, "01234567");
    if (r < 0 && r != -EPIPE)
        return error_sys(err, r, "cannot read the archive");
    if (r <= 0 || memcmp(header.name, MEMBER, sizeof(MEMBER)) != 0 || header.type != REGTYPE ||
        !digits.len)
        return refuse_foreign(SLICE(&header, sizeof(header)), err);
    for (size_t i = 0; i < digits.len && size <= MANIFEST_MAX; i++)
        size = size * 8 + (size_t)(digits.data[i] - '0');
    if (!size || size > MANIFEST_MAX)
        return error_set(err, EBADMSG, "its manifest is empty, or over %zu bytes", MANIFEST_MAX);
    return (int)size;
}

/* NULL unless it is safe in a message, a variable and a request to an engine. */
static const char *as_word(const cJSON *value)
{
    const char *text = json_as_string(value);
    size_t len = text ? strspn(text, LETTERS_AND_DIGITS "._-/:@") : 0;

    return len && !text[len] && len <= WORD_MAX ? text : NULL;
}

static bool are_ids(const cJSON *ids)
{
    const cJSON *id;

    cJSON_ArrayForEach(id, ids)
        if (!as_word(id) ||
            !(skip_prefix(id->valuestring, "sha256:") || strchr(id->valuestring, '@')))
            return false;
    return cJSON_IsArray(ids) && cJSON_GetArraySize(ids) <= MANIFEST_IDS_MAX;
}

/* The name of a member that is missing or wrong, or NULL. */
static const char *find_fault(const cJSON *json, const struct manifest *manifest)
{
    const struct {
        const char *name;
        bool is_right;
    } members[] = {
        {"name", manifest->name},
        {"architecture", manifest->architecture},
        {"profile", streq(profile_names[manifest->profile], json_get_string(json, "profile"))},
        {"network", streq(network_names[manifest->network], json_get_string(json, "network"))},
        {"memory", manifest->memory >= MEMORY_MIN},
        {"millicpus", manifest->millicpus >= MILLICPUS_MIN},
        {"storageDriver", manifest->storage_driver || !json_get(json, "storageDriver")},
        {"image", manifest->image && are_ids(manifest->image_ids) &&
                      (manifest->has_system || !manifest->has_image)},
        {"features", cJSON_IsObject(manifest->traits)},
    };

    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        if (!members[i].is_right)
            return members[i].name;
    return NULL;
}

static int from_json(const cJSON *json, struct manifest *manifest, struct error *err)
{
    const cJSON *image = json_get(json, "image");
    int64_t version = json_get_int(json, "version", 0);
    struct manifest read = {
        .name = as_word(json_get(json, "name")),
        .architecture = as_word(json_get(json, "architecture")),
        .storage_driver = as_word(json_get(json, "storageDriver")),
        .profile = record_choice(profile_names, json_get_string(json, "profile"), 0),
        .network = record_choice(network_names, json_get_string(json, "network"), 0),
        .memory = json_get_int(json, "memory", 0),
        .millicpus = json_get_int(json, "millicpus", 0),
        .image = as_word(json_get(image, "name")),
        .image_is_default = json_get_bool(image, "isDefault", false),
        .image_ids = json_get(image, "ids"),
        .has_system = json_get_bool(json, "hasSystem", false),
        .has_image = json_get_bool(image, "isIncluded", false),
        .traits = json_get(json, "features"),
    };

    if (!streq(json_get_string(json, "format"), FORMAT) || version < 1)
        return error_set(err, EBADMSG, "its " MEMBER " is not that of a Berth workspace");
    if (version > MANIFEST_VERSION)
        return error_set(err, ENOTSUP,
                         "a later Berth wrote it, in version %lld of the format; upgrade this one",
                         (long long)version);
    const char *fault = find_fault(json, &read);
    if (fault)
        return error_set(err, EBADMSG, "\"%s\" in its manifest is missing or wrong", fault);
    if (read.profile == PROFILE_PRIVILEGED)
        read.profile = PROFILE_WORKSTATION;
    *manifest = read;
    return 0;
}

int manifest_read(struct stream *archive, struct manifest *manifest, struct error *err)
{
    AUTO_JSON cJSON *json = NULL;

    int size = read_header(archive, err);
    if (size <= 0)
        return size;

    AUTO_FREE char *text = xmalloc(padded((size_t)size));
    if (stream_read_exact(archive, text, padded((size_t)size)) <= 0)
        return error_set(err, EBADMSG, "the archive is cut short in its manifest; copy it again");
    if (json_parse(SLICE(text, (size_t)size), &json, err) < 0)
        return error_wrap(err, EBADMSG, "its manifest");
    int r = from_json(json, manifest, err);
    if (r == 0)
        manifest->json = TAKE_PTR(json);
    return r;
}

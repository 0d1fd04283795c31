#include "controller/workspace/limits.h"

#include "controller/base/settings.h"
#include "lib/base/units.h"

#include <ctype.h>

#define IMAGE_NAME_MAX 512
#define MEMORY_MIN (64 * (int64_t)MIB)

int limits_check_image(const char *image, struct error *err)
{
    size_t len = 0;

    while (isalnum((unsigned char)image[len]) ||
           (len && image[len] && strchr("._-/:@", image[len])))
        len++;
    if (image[len] || len > IMAGE_NAME_MAX || strstr(image, "..") || strstr(image, "//"))
        return error_set(err, EINVAL, "\"%.*s\" is not an image name such as debian:13",
                         SLICE_ARG(slice_of(image)));

    /* A pattern with no tag allows every tag. */
    const char *last_part = strrchr(image, '/') ?: image;
    AUTO_FREE char *untagged =
        slice_to_string(SLICE(image, (size_t)(last_part - image) + strcspn(last_part, ":@")));
    if (streq(image, settings.image) || settings_list_has(settings.allowed_images, image) ||
        settings_list_has(settings.allowed_images, untagged))
        return 0;
    return error_set(err, EPERM,
                     "the owner allows only these images (BERTH_ALLOWED_IMAGES): %s, %s",
                     settings.image, settings.allowed_images);
}

/* A setting that names the strictest choice allows no other. */
static int check_choice(const char *wanted, const char *strictest, const char *value,
                        const char *setting, struct error *err)
{
    if (wanted && streq(value, strictest) && !streq(wanted, strictest))
        return error_set(err, EPERM, "the owner allows only \"%s\" (%s), not \"%s\"", strictest,
                         setting, wanted);
    return 0;
}

enum network limits_narrower_network(enum network network, const char *limit)
{
    enum network other = record_choice(network_names, limit, NETWORK_BRIDGE);

    return network == NETWORK_BRIDGE || other == NETWORK_NONE ? other : network;
}

int limits_check_choices(const char *profile, const char *network, struct error *err)
{
    if (streq(network, "bridge") && streq(settings.network, "allowlist"))
        return error_set(
            err, EPERM,
            "the owner allows only \"allowlist\" or \"none\" (BERTH_NETWORK), not \"bridge\"");
    return check_choice(profile, "hardened", settings.profile, "BERTH_PROFILE", err)
               ?: check_choice(network, "none", settings.network, "BERTH_NETWORK", err);
}

static int apply_memory(struct record *record, const char *wanted, struct error *err)
{
    char least[UNITS_TEXT_SIZE], most[UNITS_TEXT_SIZE];
    int64_t bytes;

    if (!wanted)
        return 0;
    if (units_parse_large_size(wanted, &bytes, err) < 0)
        return error_wrap(err, EINVAL, "memory");
    if (bytes < MEMORY_MIN || bytes > settings.memory)
        return error_set(
            err, ERANGE, "memory must be from %s to the owner's limit of %s (BERTH_MEMORY)",
            units_format_size(MEMORY_MIN, least), units_format_size(settings.memory, most));
    record->memory = bytes;
    return 0;
}

static int apply_cpus(struct record *record, double wanted, struct error *err)
{
    double most = (double)settings.millicpus / 1000;

    if (wanted > most)
        return error_set(err, ERANGE, "cpus must be at most the owner's limit of %g (BERTH_CPUS)",
                         most);
    if (wanted > 0)
        record->millicpus = (int64_t)(wanted * 1000 + 0.5);
    return 0;
}

int limits_apply(struct record *record, const cJSON *args, struct error *err)
{
    const char *image = json_get_string(args, "image");
    const char *profile = json_get_string(args, "profile");
    const char *network = json_get_string(args, "network");

    int r = image ? limits_check_image(image, err) : 0;
    if (r == 0 && image) {
        record_set(&record->image, image);
        record->image_pinned = !streq(image, settings.image);
    }
    if (r < 0 || (r = limits_check_choices(profile, network, err)) < 0)
        return r;
    record->profile = record_choice(profile_names, profile, record->profile);
    record->network = record_choice(network_names, network, record->network);
    r = apply_memory(record, json_get_string(args, "memory"), err);
    return r ?: apply_cpus(record, json_get_number(args, "cpus", 0), err);
}

void limits_renew(struct record *record)
{
    record->network = limits_narrower_network(record->network, settings.network);
    if (streq(settings.profile, "hardened"))
        record->profile = PROFILE_HARDENED;
    record_set(&record->runtime, settings.runtime);
    record->memory = MIN(record->memory, settings.memory);
    record->millicpus = MIN(record->millicpus, settings.millicpus);
}

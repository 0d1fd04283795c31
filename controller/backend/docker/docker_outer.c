#include "controller/backend/docker/docker_outer.h"

#include "controller/backend/docker/docker_container.h"
#include "lib/protocol/call_back.h"
#include "lib/protocol/outer.h"

#define VOLUME_HASH_DIGITS 16

static const struct {
    const char *target, *name;
} mounts_moved[] = {
    {BUNDLE_DIR, OUTER_BUNDLE},          {"/workspace", OUTER_REPO}, {"/home/agent", OUTER_HOME},
    {"/var/lib/docker", OUTER_DOCKER},   {"/system", OUTER_SYSTEM},  {"/owners", OUTER_OWNERS},
    {CALL_BACK_FOLDER, OUTER_CALL_BACK},
};

void docker_outer_wrap(cJSON *config, const struct docker_image *image)
{
    cJSON *host = json_get(config, "HostConfig"), *mounts = json_get(host, "Mounts"), *mount;
    AUTO_FREE char *owners = xasprintf("berth-owners-%.*s", VOLUME_HASH_DIGITS,
                                       skip_prefix(image->id, "sha256:") ?: image->id);
    char digits[OUTER_FOLDER_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    docker_add_mount(mounts, "volume", owners, "/owners");
    cJSON_ArrayForEach(mount, mounts)
        for (size_t i = 0; i < ARRAY_SIZE(mounts_moved); i++)
            if (streq(json_get_string(mount, "Target"), mounts_moved[i].target))
                json_set_format(mount, "Target", OUTER_FOLDER_PREFIX "%s/%s", digits,
                                mounts_moved[i].name);

    AUTO_FREE char *program = xasprintf(OUTER_FOLDER_PREFIX "%s/" OUTER_PROGRAM, digits);
    json_set(config, "Entrypoint",
             cJSON_CreateStringArray((const char *[]){program, "run", "first"}, 3));
    json_set_string(config, "WorkingDir", "/");
    cJSON_DeleteItemFromObject(host, "Tmpfs");
}

int docker_outer_begin_command(const struct record *record, cJSON *command, struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    int r =
        docker_container_call("GET", record->id, record->generation, "/json", NULL, &details, err);
    const char *program = json_get_string(details, "Path");
    if (program && skip_prefix(program, OUTER_FOLDER_PREFIX)) {
        json_append_string(command, program);
        json_append_string(command, "enter");
    }
    return r;
}

#include "agent/system/docker_config.h"

#include "lib/base/utf8.h"

#include <arpa/inet.h>
#include <inttypes.h>

#define DOCKER_DEFAULT_MTU 1500
#define NETWORK_PREFIX_LEN 24
#define NETWORK_MTU_OPTION "com.docker.network.driver.mtu"

static void merge(cJSON *into, const cJSON *from)
{
    const cJSON *member;

    cJSON_ArrayForEach(member, from) {
        cJSON *old = json_get(into, member->string);

        if (cJSON_IsObject(old) && cJSON_IsObject(member))
            merge(old, member);
        else
            json_set(into, member->string, cJSON_Duplicate(member, true));
    }
}

int docker_config_overlay(cJSON *config, struct slice text, struct error *err)
{
    AUTO_JSON cJSON *overlay = NULL;

    /* dockerd itself accepts a byte order mark, and a file with nothing in it. */
    slice_eat(&text, UTF8_BOM);
    if (!slice_trim(text).len)
        return 0;
    int r = json_parse(text, &overlay, err);
    if (r < 0)
        return r;
    if (!cJSON_IsObject(overlay))
        return error_set(err, EINVAL, "it must hold one JSON object");
    merge(config, overlay);
    return 0;
}

static void add_addresses(cJSON *defaults, const cJSON *user, struct in_addr block)
{
    const uint8_t *octets = (const uint8_t *)&block;
    cJSON *pool = json_append_object(cJSON_AddArrayToObject(defaults, "default-address-pools"));

    json_set_format(pool, "base", "%u.%u.0.0/16", octets[0], octets[1]);
    json_set_int(pool, "size", NETWORK_PREFIX_LEN);

    /* dockerd refuses "bip" beside the first, and ours would contradict the others. */
    if (!json_get(user, "bridge") && !json_get(user, "fixed-cidr") &&
        !json_get(user, "default-gateway") && !json_get(user, "default-address-pools"))
        json_set_format(defaults, "bip", "%u.%u.0.1/%d", octets[0], octets[1], NETWORK_PREFIX_LEN);
}

/* "mtu" alone reaches only the default bridge, and not the networks that Compose makes. */
static void add_mtu(cJSON *defaults, const cJSON *user, const struct docker_facts *facts)
{
    int64_t mtu = json_get_int(user, "mtu", MIN(facts->mtu, DOCKER_DEFAULT_MTU));

    if (mtu <= 0 || mtu == DOCKER_DEFAULT_MTU)
        return;
    json_set_int(defaults, "mtu", mtu);
    if (facts->sets_network_defaults) {
        cJSON *options = cJSON_AddObjectToObject(defaults, "default-network-opts");

        json_set_format(cJSON_AddObjectToObject(options, "bridge"), NETWORK_MTU_OPTION, "%" PRId64,
                        mtu);
    }
}

/* The usual socket is init's, which dockerd inherits. Any other that the user lists is kept. */
static cJSON *hosts_for(const cJSON *user)
{
    static const char *const inherited[] = {"fd://", "unix://", "unix:///var/run/docker.sock",
                                            "unix:///run/docker.sock"};
    cJSON *hosts = cJSON_CreateArray();
    const cJSON *host;

    json_append_string(hosts, inherited[0]);
    cJSON_ArrayForEach(host, json_get(user, "hosts")) {
        bool is_inherited = false;

        for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
            is_inherited |= streq(json_as_string(host), inherited[i]);
        if (!is_inherited)
            cJSON_AddItemToArray(hosts, cJSON_Duplicate(host, true));
    }
    return hosts;
}

void docker_config_complete(cJSON *config, const struct docker_facts *facts)
{
    AUTO_JSON cJSON *whole = cJSON_CreateObject();

    if (facts->storage_driver && *facts->storage_driver)
        json_set_string(whole, "storage-driver", facts->storage_driver);
    if (facts->cgroup_parent)
        json_set_string(whole, "cgroup-parent", facts->cgroup_parent);
    if (facts->block.s_addr)
        add_addresses(whole, config, facts->block);
    add_mtu(whole, config, facts);

    merge(whole, config);
    json_set(whole, "hosts", hosts_for(config));
    merge(config, whole);
}

bool docker_config_bridge_address(const cJSON *config, struct in_addr *address)
{
    struct slice rest = slice_of(json_get_string(config, "bip")), host;
    char text[INET_ADDRSTRLEN];

    return slice_split(&rest, '/', &host) && slice_copy(host, text, sizeof(text)) &&
           inet_pton(AF_INET, text, address) == 1;
}

#include "agent/system/docker_config.h"

#include "tests/unit/check.h"

#include <arpa/inet.h>

static cJSON *configure(const char *user, int64_t mtu, bool sets_network_defaults)
{
    const struct docker_facts facts = {
        mtu, {inet_addr("172.30.0.0")}, "/work/docker", "overlay2", sets_network_defaults};
    cJSON *config = cJSON_CreateObject();
    struct error err;

    assert_int_equal(docker_config_overlay(config, slice_of(user), &err), 0);
    docker_config_complete(config, &facts);
    return config;
}

static void assert_member(const cJSON *config, const char *key, const char *expected)
{
    AUTO_BUF struct buf text = {0};

    assert_non_null(json_get(config, key));
    json_print(&text, json_get(config, key));
    assert_string_equal(buf_string(&text), expected);
}

TEST(fits_the_machine)
{
    AUTO_JSON cJSON *config = configure("\xef\xbb\xbf \r\n", 1300, true);
    struct in_addr bridge;

    assert_member(config, "hosts", "[\"fd://\"]");
    assert_member(config, "storage-driver", "\"overlay2\"");
    assert_member(config, "cgroup-parent", "\"/work/docker\"");
    assert_member(config, "default-address-pools", "[{\"base\":\"172.30.0.0/16\",\"size\":24}]");
    assert_member(config, "mtu", "1300");
    assert_true(docker_config_bridge_address(config, &bridge));
    assert_string_equal(inet_ntoa(bridge), "172.30.0.1");
}

TEST(the_user_has_the_last_word)
{
    AUTO_JSON cJSON *config = configure(
        "{\"storage-driver\":\"vfs\",\"mtu\":1200,\"hosts\":[\"unix:///var/run/docker.sock\","
        "\"unix:///b\"],\"default-network-opts\":{\"bridge\":{\"a\":\"b\"}}}",
        1300, true);

    assert_member(config, "storage-driver", "\"vfs\"");
    assert_member(config, "hosts", "[\"fd://\",\"unix:///b\"]");
    assert_member(config, "default-network-opts",
                  "{\"bridge\":{\"a\":\"b\",\"com.docker.network.driver.mtu\":\"1200\"}}");
}

TEST(adds_nothing_that_dockerd_would_refuse)
{
    AUTO_JSON cJSON *own_bridge = configure("{\"bridge\":\"none\"}", 9000, true);
    AUTO_JSON cJSON *old_dockerd = configure("{}", 1300, false);

    assert_null(json_get(own_bridge, "bip"));
    assert_null(json_get(own_bridge, "mtu"));
    assert_null(json_get(old_dockerd, "default-network-opts"));
}

TEST(refuses_what_is_no_object)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    struct error err;

    assert_true(docker_config_overlay(config, slice_of("[]"), &err) < 0);
    assert_true(docker_config_overlay(config, slice_of("{\"a\":1} x"), &err) < 0);
    assert_null(config->child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fits_the_machine),
        cmocka_unit_test(the_user_has_the_last_word),
        cmocka_unit_test(adds_nothing_that_dockerd_would_refuse),
        cmocka_unit_test(refuses_what_is_no_object),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

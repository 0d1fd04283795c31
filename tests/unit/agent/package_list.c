#include "agent/provision/package_list.h"

#include "agent/provision/dpkg.h"
#include "tests/unit/check.h"

static void assert_json(const cJSON *value, const char *expected)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, value);
    assert_string_equal(buf_string(&text), expected);
}

static cJSON *set_of(const char *lines)
{
    cJSON *packages = NULL;

    assert_int_equal(package_list_parse(slice_of(lines), &packages, NULL, &(struct error){""}), 0);
    return packages;
}

TEST(finds_what_was_asked_for)
{
    static const char status[] =
        "Package: asked\nStatus: install ok installed\nArchitecture: all\n"
        "Description: not this\n Package: quoted\n .\n\n\n"
        "Package: dpkg\nStatus: hold ok installed\nArchitecture: arm64\n\n"
        "Package: libc6\nStatus: install ok installed\nArchitecture: arm64\n\n"
        "Package: libc6\nStatus: install ok installed\nArchitecture: armhf\n\n"
        "Package: pulled-in\nStatus: install ok installed\nArchitecture: all\n\n"
        "Package: removed\nStatus: deinstall ok config-files\nArchitecture: all\n\n"
        "Package: broken\nStatus: install reinstreq half-installed\nArchitecture: all";
    static const char extended[] = "Package: libc6\nArchitecture: arm64\nAuto-Installed: 1\n\n"
                                   "Package: pulled-in\nArchitecture: arm64\nAuto-Installed: 1\n\n"
                                   "Package: asked\nArchitecture: arm64\nAuto-Installed: 0\n";
    AUTO_JSON cJSON *manual = dpkg_parse_manual(slice_of(status), slice_of(extended));

    assert_json(manual, "{\"asked\":true,\"dpkg\":true,\"libc6:armhf\":true,\"broken\":false}");
}

TEST(takes_only_names)
{
    static const char text[] =
        "\xef\xbb\xbfversion=1\r\n g++ # why\r\n\r\n# old Mac\rlibc6:i386\rg++\n"
        "git-\n-y\ntwo words\n./local.deb\n~i\nnul\0l\njq=1.7";
    AUTO_JSON cJSON *packages = NULL, *odd = cJSON_CreateArray();
    struct error err;

    assert_int_equal(package_list_parse(SLICE(text, sizeof(text) - 1), &packages, odd, &err), 0);
    assert_json(packages, "{\"g++\":true,\"libc6:i386\":true}");
    assert_int_equal(cJSON_GetArraySize(odd), 7);
}

TEST(edits_leave_other_lines_alone)
{
    AUTO_JSON cJSON *added = set_of("kept\nnew"), *removed = set_of("old\nabsent");
    AUTO_BUF struct buf out = {0};
    struct error err;

    struct slice text = slice_of("# mine\r\nold # why\r\n\nwhat is this\nkept # why");
    assert_int_equal(package_list_edit(&out, text, added, removed, &err), 0);
    assert_string_equal(buf_string(&out), "# mine\r\n\nwhat is this\nkept # why\nnew\n");
}

TEST(refuses_a_later_version)
{
    AUTO_BUF struct buf out = {0};
    struct error err;

    assert_int_equal(package_list_edit(&out, slice_of("version = 2\n"), NULL, NULL, &err),
                     -ENOTSUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_what_was_asked_for),
        cmocka_unit_test(takes_only_names),
        cmocka_unit_test(edits_leave_other_lines_alone),
        cmocka_unit_test(refuses_a_later_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

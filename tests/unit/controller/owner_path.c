#include "controller/copy/owner_path.h"

#include "controller/base/settings.h"
#include "tests/unit/check.h"

static void assert_gives(char *(*translate)(const char *), const char *path, const char *expected)
{
    AUTO_FREE char *translated = translate(path);

    assert_string_equal(translated, expected);
}

TEST(translates_whole_components)
{
    settings = (struct settings){.input_dir = "/input",
                                 .output_dir = "/output",
                                 .host_input_dir = "/Users/me/in/",
                                 .host_output_dir = "/Users/me/out"};
    assert_gives(owner_path_from_ours, "/output/shop/a", "/Users/me/out/shop/a");
    assert_gives(owner_path_from_ours, "/input", "/Users/me/in");
    assert_gives(owner_path_from_ours, "/outputs/a", "/outputs/a");
    assert_gives(owner_path_to_ours, "/Users/me/in/a\\b", "/input/a\\b");
    assert_gives(owner_path_to_ours, "/Users/me/inbox/a", "/Users/me/inbox/a");
}

TEST(spells_windows_paths)
{
    settings = (struct settings){.input_dir = "/input",
                                 .output_dir = "/output",
                                 .host_input_dir = "C:\\Users\\me/Berth/input",
                                 .host_output_dir = "C:\\Users\\me/Berth/output"};
    assert_gives(owner_path_from_ours, "/output/shop/a", "C:\\Users\\me\\Berth\\output\\shop\\a");
    assert_gives(owner_path_to_ours, "C:\\Users\\me\\Berth\\input\\data\\a", "/input/data/a");
    assert_gives(owner_path_to_ours, "a\\b", "a\\b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(translates_whole_components),
        cmocka_unit_test(spells_windows_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

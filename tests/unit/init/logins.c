#include "init/copier/logins.h"

#include "lib/base/fs.h"
#include "tests/unit/check.h"

struct file {
    const char *path, *content;
};

static void assert_all(bool is_login, const struct file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int fd = fd_holding(slice_of(files[i].content));
        const struct file_entry entry = {PART_HOME, files[i].path, "", .mode = S_IFREG, .fd = fd};

        assert_true(fd >= 0);
        if (logins_match(&entry) != is_login)
            fail_msg("%s", files[i].path);
    }
}

TEST(logins_of_common_tools)
{
    static const struct file files[] = {
        {".claude/.credentials.json", "{\"claudeAiOauth\":{\"accessToken\":\"abc\"}}"},
        {".claude.json", "{\"primaryApiKey\":\"abc\"}"},
        {".claude.json.backup", "{}"},
        {".claude/settings.json", "{\"env\":{\"ANTHROPIC_API_KEY\":\"abc\"}}"},
        {".codex/auth.json", "{\"OPENAI_API_KEY\":\"abc\"}"},
        {".codex/config.toml", "http_headers = { Authorization = \"Bearer abc\" }"},
        {".gemini/oauth_creds.json", "{}"},
        {".gemini/mcp-oauth-tokens.json", "[]"},
        {".gemini/.env", "GEMINI_API_KEY=abc"},
        {".config/gh/hosts.yml", "github.com:\n  oauth_token: abc"},
        {".npmrc", "//packages.example/:_authToken=abc"},
        {".npmrc", "registry=https://me:abc@packages.example/"},
        {".pypirc", "password = abc"},
        {".config/pip/pip.conf", "index-url = https://me:abc@packages.example/simple"},
        {".pip/pip.conf", "index-url = https://0123456789abcdef0123@packages.example"},
        {".cargo/credentials.toml", "token = \"abc\""},
        {".docker/config.json", "{\"auths\":{\"h\":{\"auth\":\"abc\"}}}"},
        {".kube/config", "    token: abc"},
        {".kube/staging.yaml", "    token: abc"},
        {".aws/credentials", "aws_secret_access_key = abc"},
        {".aws/sso/cache/0a.json", "{\"accessToken\":\"abc\"}"},
        {".azure/msal_token_cache.json", "{}"},
        {".config/gcloud/legacy_credentials/me/adc.json", "{}"},
        {".ssh/work", "-----BEGIN OPENSSH PRIVATE KEY-----\n"},
        {".git-credentials", "https://me:abc@git.example"},
        {".config/git/credentials", "https://me:abc@git.example"},
        {".gitconfig", "[url \"https://me:abc@git.example/\"]"},
        {".gitconfig", "extraheader = AUTHORIZATION: basic abc"},
        {".netrc", "machine git.example login me password abc"},
    };

    assert_all(true, files, ARRAY_SIZE(files));
}

TEST(settings_with_no_login)
{
    static const struct file files[] = {
        {".claude/settings.json", "{\"model\":\"any\"}"},
        {".claude/CLAUDE.md", "token: abc"},
        {".config/pip/pip.conf", "index-url = https://packages.example:8443/a@b"},
        {".docker/config.json", "{\"httpProxy\":\"http://me:abc@proxy.example\"}"},
        {".gitconfig", "helper = !gh auth git-credential\n[url \"ssh://git@git.example/\"]"},
        {".npmrc", "registry=https://me:${TOKEN}@packages.example/"},
        {".ssh/config", "Host x"},
    };

    assert_all(false, files, ARRAY_SIZE(files));
}

TEST(only_a_proxy_is_masked)
{
    char text[] = "\"haproxy:3@sha256:0\",\"HTTP_PROXY=me:pw@h\",\"httpProxy\": \"http://me:pw@h\"";

    logins_mask_proxies(text, strlen(text));
    assert_string_equal(
        text, "\"haproxy:3@sha256:0\",\"HTTP_PROXY=xxxxx@h\",\"httpProxy\": \"http://xxxxx@h\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logins_of_common_tools),
        cmocka_unit_test(settings_with_no_login),
        cmocka_unit_test(only_a_proxy_is_masked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

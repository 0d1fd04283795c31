#include "lib/base/secret_file.h"

#include "tests/unit/check.h"

#define TEXT "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
#define PEM(label, body) "-----BEGIN " label "-----" body "-----END " label "-----\n"

struct file {
    const char *path, *content;
};

static void assert_all(bool secret, const struct file *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (secret_file_matches(files[i].path, slice_of(files[i].content)) != secret)
            fail_msg("%s", files[i].path);
}

TEST(secrets)
{
    static const struct file files[] = {
        {".ENV", ""},
        {".env.production.local", ""},
        {".env~", ""},
        {"examples/app.env.bak", ""},
        {"config/master.key", "0123abcd"},
        {"id_rsa_work", ""},
        {"store.p12", ""},
        {".git-credentials", ""},
        {".env.example", "KEY=\"" PEM("PRIVATE KEY", "\\n" TEXT "\\n")},
        {"both.pem", PEM("CERTIFICATE", "\n" TEXT "\n") PEM("EC PRIVATE KEY", "\r\n" TEXT "\r\n")},
        {"key.go", "key := \"" PEM("RSA PRIVATE KEY", "\\n\" +\n\t\"" TEXT)},
        {"values.yaml", "key: |\n  " PEM("OPENSSH PRIVATE KEY", "\n  " TEXT "\n  ")},
        {"gpg.asc", "\n" PEM("PGP PRIVATE KEY BLOCK", "\n\n" TEXT "\n")},
        {"old", "Bag\n" PEM("RSA PRIVATE KEY", "\nProc-Type: 4,ENCRYPTED\n")},
        {"tls.yaml", "tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0t" TEXT},
        {"keys.txt", "# created\nAGE-SECRET-KEY-1" TEXT},
        {"putty", "PuTTY-User-Key-File-3: ssh-rsa"},
        {".pypirc", "[pypi]\npassword = abc"},
        {".yarnrc.yml", "npmAuthToken: \"abc\""},
        {".envrc", "export OPENAI_API_KEY=abc"},
        {".docker/config.json", "{\"auths\": {\"h\": {\"auth\": \"abc\"}}}"},
        {"a/.kube/config", "    client-key-data: abc"},
        {"application_default_credentials.json", "{\"refresh_token\": \"abc\"}"},
    };

    assert_all(true, files, ARRAY_SIZE(files));
    assert_true(secret_file_matches("key.der", BYTES("\x30\x82\x04\xbe\x02\x01\x00\x30\x0d")));
}

TEST(ordinary_files)
{
    static const struct file files[] = {
        {".env.sample", "TOKEN=abc"},
        {".env.local.example", ""},
        {"example.env", ""},
        {".env/bin/activate", ""},
        {".environment", ""},
        {"vite.env.d.ts", ""},
        {"id_rsa.pub", ""},
        {"id_rsa_test.go", ""},
        {"cert.pem", PEM("CERTIFICATE", "\n" TEXT "\n")},
        {"public-key.pem", PEM("PUBLIC KEY", "\n" TEXT "\n")},
        {"talk.key", "PK\3\4"},
        {"README", "Paste it:\n" PEM("RSA PRIVATE KEY", "\n...\n")},
        {".npmrc", "save-exact=true\nalways-auth=true\n_authToken=\n"},
        {".envrc", "use flake\nexport TOKEN=\"$(pass show token)\"\n"},
        {"config.json", "{\"auth\": \"basic\"}"},
    };

    assert_all(false, files, ARRAY_SIZE(files));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets),
        cmocka_unit_test(ordinary_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

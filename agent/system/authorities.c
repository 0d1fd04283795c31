#include "agent/system/system.h"

#include "agent/exec/environment.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define LOCAL_FOLDER "/usr/local/share/ca-certificates"
#define PRIVATE_BUNDLE "/run/berth/ca-certificates.crt"
#define BUNDLE_MAX (8 * MIB)

/* For the programs that would otherwise use a list of their own. */
static const char *const variables[] = {
    "SSL_CERT_FILE",  "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",      "AWS_CA_BUNDLE",
};

/* The copy in the local folder is what keeps them there when update-ca-certificates runs. */
static int add_to_system(struct slice pem, struct slice bundle, struct error *err)
{
    return fs_mkdirs(LOCAL_FOLDER, 0755, err)
               ?: fs_replace(LOCAL_FOLDER "/berth.crt", pem, 0644, err)
                      ?: fs_replace(SYSTEM_BUNDLE, bundle, 0644, err);
}

void authorities_trust(const char *pem)
{
    AUTO_BUF struct buf bundle = BUF_LIMITED(BUNDLE_MAX);
    const char *path = SYSTEM_BUNDLE;
    struct error err;

    if (!pem || !*pem)
        return;
    fs_read(SYSTEM_BUNDLE, &bundle, &err);
    if (!strstr(buf_string(&bundle) ?: "", pem)) {
        buf_printf(&bundle, "\n%s", pem);
        if (add_to_system(slice_of(pem), buf_slice(&bundle), &err) < 0 &&
            fs_replace(path = PRIVATE_BUNDLE, buf_slice(&bundle), 0644, &err) < 0) {
            log_line("cannot install the owner's certificate authorities: %s", err.message);
            return;
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        environment_set_default(variables[i], path);
}

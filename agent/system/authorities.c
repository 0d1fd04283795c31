#include "agent/system/authorities.h"

#include "agent/exec/environment.h"
#include "agent/system/java_store.h"
#include "agent/system/runc.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"

#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE_MAX (8 * MIB)

/* The copies here are what keeps them in that bundle when update-ca-certificates runs. */
#define LOCAL_FOLDER "/usr/local/share/ca-certificates"
#define OWNERS_COPY LOCAL_FOLDER "/berth.crt"
#define BERTHS_COPY LOCAL_FOLDER "/berth-secrets.crt"

const char *const authorities_variables[] = {
    "SSL_CERT_FILE",  "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",      "AWS_CA_BUNDLE",      NULL,
};

static char *owners;
static bool has_trust_folder; /* once it is there, running programs may depend on it */

void authorities_set_owners(const char *pem)
{
    free(owners);
    owners = pem && *pem ? xstrdup(pem) : NULL;
}

static char *find(const struct buf *bundle, struct slice pem)
{
    return bundle->len && pem.len ? memmem(bundle->data, bundle->len, pem.data, pem.len) : NULL;
}

/* Both return whether that changed it. */
static bool add(struct buf *bundle, const char *pem)
{
    if (!pem || find(bundle, slice_of(pem)))
        return false;
    buf_printf(bundle, "%s%s", slice_ends_with(buf_slice(bundle), "\n") ? "" : "\n", pem);
    return true;
}

static bool take_out(struct buf *bundle, struct slice pem)
{
    char *at = find(bundle, pem);

    if (!at)
        return false;
    memmove(at, at + pem.len, bundle->len - (size_t)(at - bundle->data) - pem.len);
    buf_truncate(bundle, bundle->len - pem.len);
    return true;
}

static int keep_copy(const char *path, const char *pem, struct error *err)
{
    return pem ? fs_mkdirs(LOCAL_FOLDER, 0755, err) ?: fs_replace(path, slice_of(pem), 0644, err)
               : 0;
}

/*
 * `stale` is an authority of Berth's that the system had and is to lose. It may have come with a
 * fork or an archive. Its copy goes last, since that is how it is known.
 */
static int update_system(struct buf *bundle, const char *berths, struct slice stale,
                         struct error *err)
{
    bool lost = take_out(bundle, stale), gained_owners = add(bundle, owners),
         gained_berths = add(bundle, berths);

    int r = buf_check(bundle, SYSTEM_BUNDLE, err);
    if (r == 0 && (lost || gained_owners || gained_berths))
        r = keep_copy(OWNERS_COPY, owners, err)
                ?: keep_copy(BERTHS_COPY, berths, err)
                       ?: fs_replace(SYSTEM_BUNDLE, buf_slice(bundle), 0644, err);
    if (r == 0 && !berths)
        unlink(BERTHS_COPY);
    return r;
}

static int fill_trust_folder(struct slice bundle, struct error *err)
{
    AUTO_BUF struct buf store = {0};

    has_trust_folder = true;
    java_store_make(&store, bundle);
    return fs_mkdirs(TRUST_FOLDER, 0755, err)
               ?: fs_replace(TRUST_FOLDER TRUST_BUNDLE, bundle, 0644, err)
                      ?: fs_replace(TRUST_FOLDER TRUST_JAVA_STORE, buf_slice(&store), 0644, err);
}

/* Returns where the whole set is, or NULL. */
static const char *install(const char *berths, struct slice stale)
{
    AUTO_BUF struct buf bundle = BUF_LIMITED(BUNDLE_MAX);
    struct error err;

    fs_read(SYSTEM_BUNDLE, &bundle, &err);
    bool in_system = update_system(&bundle, berths, stale, &err) == 0;
    if ((berths || has_trust_folder || !in_system) &&
        fill_trust_folder(buf_slice(&bundle), &err) < 0) {
        log_line("cannot install the certificate authorities: %s", err.message);
        return in_system ? SYSTEM_BUNDLE : NULL;
    }
    return in_system ? SYSTEM_BUNDLE : TRUST_FOLDER TRUST_BUNDLE;
}

void authorities_trust(const char *berths)
{
    AUTO_BUF struct buf earlier = BUF_LIMITED(BUNDLE_MAX);

    fs_read_optional(BERTHS_COPY, &earlier, IGNORE_ERROR);
    if (!owners && !berths && !earlier.len && !has_trust_folder)
        return;
    const char *bundle = install(
        berths, slice_is(buf_slice(&earlier), berths ?: "") ? SLICE_NONE : buf_slice(&earlier));

    for (const char *const *name = authorities_variables; *name; name++)
        environment_set_default(*name, owners || berths ? bundle : NULL);
    environment_set_default(JAVA_VARIABLE,
                            berths ? JAVA_STORE_OPTION TRUST_FOLDER TRUST_JAVA_STORE : NULL);
    runc_stand_in(berths);
}

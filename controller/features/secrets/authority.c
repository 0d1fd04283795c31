#include "controller/features/secrets/authority.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define FILE_NAME "authority.pem"
#define FILE_MAX (64 * KIB)
#define CURVE "P-256"
#define SERIAL_BITS 127
#define NAME_DIGITS 8

#define DAY (24L * 60 * 60)
#define AUTHORITY_DAYS 3650
#define HOST_DAYS 30

/* What has been issued is used again, until there is this much of it or it is this old. */
#define ISSUED_MAX 256
#define ISSUED_MS (DAY * 1000)

DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(BIGNUM *, BN_free)
DEFINE_AUTO(X509_EXTENSION *, X509_EXTENSION_free)

struct identity {
    X509 *certificate;
    EVP_PKEY *key;
};

struct extension {
    int id;
    const char *value;
};
#define EXTENSIONS(...) ((const struct extension[]){__VA_ARGS__, {0}})

static struct identity authority;
static char *authority_pem;
static cJSON *issued; /* by host */
static int64_t issued_since;

static void identity_free(struct identity *identity)
{
    X509_free(TAKE_PTR(identity->certificate));
    EVP_PKEY_free(TAKE_PTR(identity->key));
}
#define AUTO_IDENTITY CLEANUP(identity_free)

static int explain(struct error *err)
{
    return error_set(err, EIO, "cannot make a certificate: %s",
                     ERR_reason_error_string(ERR_get_error()) ?: "OpenSSL does not say why");
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extensions->id; extensions++) {
        AUTO(X509_EXTENSION_free)
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);

        if (!made || !X509_add_ext(certificate, made, -1))
            return false;
    }
    return true;
}

/* `issuer` may be `made` itself. Strict clients, such as Python's, insist on the key ids. */
static bool make(struct identity *made, const struct identity *issuer, const char *name, long days,
                 const struct extension *extensions)
{
    AUTO(BN_free) BIGNUM *serial = BN_new();
    X509 *certificate = made->certificate = X509_new();

    made->key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", CURVE);
    return serial && certificate && made->key && X509_set_version(certificate, X509_VERSION_3) &&
           BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                      MBSTRING_UTF8, (const unsigned char *)name, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           X509_set_pubkey(certificate, made->key) &&
           add_extensions(certificate, issuer->certificate,
                          EXTENSIONS({NID_subject_key_identifier, "hash"},
                                     {NID_authority_key_identifier, "keyid:always"})) &&
           add_extensions(certificate, issuer->certificate, extensions) &&
           X509_sign(certificate, issuer->key, EVP_sha256());
}

/* For the caller to free, or NULL. `key` may be NULL. */
static char *to_pem(const X509 *certificate, const EVP_PKEY *key)
{
    AUTO(BIO_free) BIO *pem = BIO_new(BIO_s_mem());
    char *text;

    if (!pem || !PEM_write_bio_X509(pem, certificate) ||
        (key && !PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)))
        return NULL;
    size_t len = (size_t)BIO_get_mem_data(pem, &text);
    return slice_to_string(SLICE(text, len));
}

static int create(const char *path, struct identity *made, struct error *err)
{
    char digits[NAME_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    AUTO_FREE char *name = xasprintf("Berth secrets %s", digits);
    if (!make(made, made, name, AUTHORITY_DAYS,
              EXTENSIONS({NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                         {NID_key_usage, "critical,keyCertSign,cRLSign"})))
        return explain(err);
    AUTO_FREE char *pem = to_pem(made->certificate, made->key);
    return pem ? fs_replace(path, slice_of(pem), 0600, err) : explain(err);
}

static int read_stored(const char *path, struct identity *stored, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(FILE_MAX);

    int r = fs_read(path, &text, err);
    if (r < 0)
        return r;
    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(buf_slice(&text).data, (int)text.len);
    stored->certificate = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    stored->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
    if (!stored->certificate || !stored->key ||
        !X509_check_private_key(stored->certificate, stored->key))
        return error_set(err, EINVAL, "%s is damaged; delete it, and another is made", path);
    if (X509_cmp_current_time(X509_get0_notAfter(stored->certificate)) <= 0)
        return error_set(err, EINVAL, "%s has expired; delete it, and another is made", path);
    return 0;
}

static int load(struct error *err)
{
    if (authority_pem)
        return 0;

    AUTO_FREE char *path = settings_data_path(FILE_NAME);
    AUTO_IDENTITY struct identity loaded = {0};
    int r = read_stored(path, &loaded, err);
    if (r == -ENOENT)
        r = create(path, &loaded, err);
    if (r < 0 || !(authority_pem = to_pem(loaded.certificate, NULL)))
        return r ?: explain(err);
    authority = TAKE_VALUE(loaded, (struct identity){0});
    return 0;
}

int authority_certificate(const char **pem, struct error *err)
{
    int r = load(err);

    if (r == 0)
        *pem = authority_pem;
    return r;
}

/* The host is only an alternative name, since a common name may have just 64 letters. */
static int issue(const char *host, struct error *err)
{
    AUTO_FREE char *names = xasprintf("DNS:%s", host), *pem = NULL;
    AUTO_IDENTITY struct identity made = {0};

    if (!make(&made, &authority, "Berth", HOST_DAYS,
              EXTENSIONS({NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, "serverAuth"}, {NID_subject_alt_name, names})) ||
        !(pem = to_pem(made.certificate, made.key)))
        return explain(err);
    json_set_string(issued, host, pem);
    return 0;
}

int authority_issue(const char *host, const char **identity, struct error *err)
{
    if (!issued || cJSON_GetArraySize(issued) >= ISSUED_MAX ||
        llabs(wall_ms() - issued_since) > ISSUED_MS) {
        cJSON_Delete(issued);
        issued = cJSON_CreateObject();
        issued_since = wall_ms();
    }
    int r = json_get(issued, host) ? 0 : load(err) ?: issue(host, err);
    if (r == 0)
        *identity = json_get_string(issued, host);
    return r;
}

void authority_unload(void)
{
    identity_free(&authority);
    free(TAKE_PTR(authority_pem));
    cJSON_Delete(TAKE_PTR(issued));
}

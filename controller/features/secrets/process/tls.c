#include "controller/features/secrets/process/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define HANDSHAKE_TIMEOUT_MS (30 * 1000)
#define READ_AHEAD (64 * KIB)

static const unsigned char protocols[] = "\x08http/1.1";
#define PROTOCOLS_LEN (sizeof(protocols) - 1)

DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(X509 *, X509_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)

struct tls {
    struct stream stream;
    SSL *ssl;
    int fd;
};

static SSL_CTX *to_hosts, *to_clients;
static char *identity_in_use; /* reading one takes longer than a handshake does */

static struct tls *tls_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct tls, stream);
}

/* After a call that has returned `outcome`: 1 to make it again, 0 at the end, or a failure. */
static int await(struct tls *tls, int outcome)
{
    switch (SSL_get_error(tls->ssl, outcome)) {
    case SSL_ERROR_WANT_READ:
        return fiber_wait_readable(tls->fd) ?: 1;
    case SSL_ERROR_WANT_WRITE:
        return fiber_wait_writable(tls->fd) ?: 1;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        return -ECONNRESET;
    }
}

static ssize_t tls_read(struct stream *stream, void *data, size_t size)
{
    struct tls *tls = tls_of(stream);
    size_t total = 0, n;

    for (;;) {
        ERR_clear_error();
        if (SSL_read_ex(tls->ssl, (char *)data + total, size - total, &n)) {
            total += n;
            if (total < size && SSL_has_pending(tls->ssl))
                continue;
        }
        if (total)
            return (ssize_t)total;
        int r = await(tls, 0);
        if (r <= 0)
            return r;
    }
}

static ssize_t tls_write(struct stream *stream, struct slice bytes)
{
    struct tls *tls = tls_of(stream);
    size_t n;
    int r;

    do {
        ERR_clear_error();
        if (SSL_write_ex(tls->ssl, bytes.data, bytes.len, &n))
            return (ssize_t)n;
    } while ((r = await(tls, 0)) > 0);
    return r ?: -EPIPE;
}

static void tls_finish(struct stream *stream)
{
    struct tls *tls = tls_of(stream);

    do
        ERR_clear_error();
    while (SSL_shutdown(tls->ssl) < 0 && SSL_want_write(tls->ssl) && await(tls, -1) > 0);
}

static void tls_close(struct stream *stream)
{
    struct tls *tls = tls_of(stream);

    SSL_free(tls->ssl);
    close(tls->fd);
    free(tls);
}

static struct tls *tls_new(SSL_CTX *context, int fd)
{
    static const struct stream_ops ops = {tls_read, tls_write, tls_finish, .close = tls_close};
    struct tls *tls = NEW(struct tls);

    *tls = (struct tls){.stream.ops = &ops, .ssl = SSL_new(context), .fd = fd};
    if (!tls->ssl || !SSL_set_fd(tls->ssl, fd))
        abort(); /* out of memory, as in xmalloc */
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return tls;
}

static int shake_hands(struct tls *tls, struct error *err)
{
    SCOPED_TIMEOUT(HANDSHAKE_TIMEOUT_MS);
    int outcome, r;

    do {
        ERR_clear_error();
        if ((outcome = SSL_do_handshake(tls->ssl)) == 1)
            return 0;
    } while ((r = await(tls, outcome)) > 0);

    long verdict = SSL_get_verify_result(tls->ssl);
    if (verdict != X509_V_OK)
        return error_set(err, EPERM,
                         "its certificate is not trusted (%s); if its authority is a private one, "
                         "the owner can name that in BERTH_CA_FILE",
                         X509_verify_cert_error_string(verdict));
    return error_set(err, r, "the TLS handshake failed (%s)",
                     r == -ETIMEDOUT ? "no answer"
                                     : ERR_reason_error_string(ERR_peek_error()) ?: "it hung up");
}

static int choose_protocol(UNUSED SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, UNUSED void *unused)
{
    return SSL_select_next_proto((unsigned char **)chosen, chosen_len, protocols, PROTOCOLS_LEN,
                                 offered, offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static int check_name(SSL *ssl, UNUSED int *alert, UNUSED void *unused)
{
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);

    return name && strcasecmp(name, SSL_get_app_data(ssl)) == 0 ? SSL_TLSEXT_ERR_OK
                                                                : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* HTTP tells where a message ends, and many peers close a connection without TLS's last word. */
static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        abort();
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, true);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
    return context;
}

int tls_start(struct slice authorities, struct error *err)
{
    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(authorities.data, (int)authorities.len);
    STACK_OF(X509_INFO) *list = PEM_X509_INFO_read_bio(pem, NULL, NULL, NULL);

    if (!list)
        return error_set(err, EINVAL, "the trusted authorities cannot be read; see BERTH_CA_FILE");
    to_hosts = new_context(TLS_client_method());
    for (int i = 0; i < sk_X509_INFO_num(list); i++)
        X509_STORE_add_cert(SSL_CTX_get_cert_store(to_hosts), sk_X509_INFO_value(list, i)->x509);
    sk_X509_INFO_pop_free(list, X509_INFO_free);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(to_hosts), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(to_hosts, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_alpn_protos(to_hosts, protocols, PROTOCOLS_LEN);

    to_clients = new_context(TLS_server_method());
    SSL_CTX_set_num_tickets(to_clients, 0);
    SSL_CTX_set_alpn_select_cb(to_clients, choose_protocol, NULL);
    SSL_CTX_set_tlsext_servername_callback(to_clients, check_name);
    return 0;
}

/* For the connections that are made from now on. */
static bool use_identity(const char *identity)
{
    if (streq(identity, identity_in_use))
        return true;

    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(identity, -1);
    AUTO(X509_free) X509 *certificate = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    AUTO(EVP_PKEY_free) EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL);
    bool is_usable = certificate && key && SSL_CTX_use_certificate(to_clients, certificate) &&
                     SSL_CTX_use_PrivateKey(to_clients, key);

    free(identity_in_use);
    identity_in_use = is_usable ? xstrdup(identity) : NULL;
    return is_usable;
}

static int establish(struct tls *tls, bool is_set_up, struct stream **stream, struct error *err)
{
    int r = is_set_up ? shake_hands(tls, err) : error_set(err, EINVAL, "TLS cannot be set up");

    if (r < 0)
        stream_close(&tls->stream);
    else
        *stream = &tls->stream;
    return r;
}

int tls_accept(int fd, const char *host, const char *identity, struct stream **stream,
               struct error *err)
{
    bool has_identity = use_identity(identity);
    struct tls *tls = tls_new(to_clients, fd);

    SSL_set_accept_state(tls->ssl);
    return establish(tls, has_identity && SSL_set_app_data(tls->ssl, host), stream, err);
}

int tls_connect(int fd, const char *host, struct stream **stream, struct error *err)
{
    struct tls *tls = tls_new(to_hosts, fd);

    SSL_set_connect_state(tls->ssl);
    SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return establish(tls, SSL_set_tlsext_host_name(tls->ssl, host) && SSL_set1_host(tls->ssl, host),
                     stream, err);
}

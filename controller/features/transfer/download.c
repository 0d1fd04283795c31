#include "controller/features/transfer/download.h"

#include "controller/auth/access.h"
#include "controller/auth/grant.h"
#include "controller/base/database.h"
#include "controller/base/http_client.h"
#include "controller/features/transfer/parcel.h"
#include "controller/serve/http_server.h"
#include "lib/base/log.h"
#include "lib/base/units.h"

#define SECRET_DIGITS 32
#define LINKS_PER_CLIENT 256
#define STORED_PER_CLIENT (16 * MIB)
#define DOWNLOADS_AT_ONCE 16

int64_t download_lifetime_ms;

/* A client's oldest links give way to its new ones, and never another client's. */
static const char store_sql[] =
    "INSERT INTO downloads VALUES (:hash, :grant, :expires_at, :stamp, :paths);"
    "DELETE FROM downloads WHERE expires_at < :now OR rowid IN (SELECT id FROM ("
    "  SELECT rowid AS id, count(*) OVER newer AS links, sum(length(paths)) OVER newer AS bytes"
    "  FROM downloads WHERE grant_id IS :grant WINDOW newer AS (ORDER BY rowid DESC)"
    ") WHERE links > :links_max OR bytes > :bytes_max)";

static cJSON *key_of(struct slice secret)
{
    char hash[SHA256_HEX_SIZE];

    digest_sha256_hex(secret, hash);
    return JSON_OF({"hash", json_string(hash)}, {"now", json_int(wall_ms())});
}

static int store(const struct principal *principal, const char *secret, const struct parcel *parcel,
                 int64_t expires_at, struct error *err)
{
    AUTO_BUF struct buf encoded = {0};

    base64_append(&encoded, parcel->paths);
    AUTO_JSON cJSON *row = JSON_SET(
        key_of(slice_of(secret)),
        {"grant", *principal->grant ? json_string(principal->grant) : NULL},
        {"expires_at", json_int(expires_at)}, {"stamp", json_string(parcel->stamp)},
        {"paths", json_text(buf_slice(&encoded))}, {"links_max", json_int(LINKS_PER_CLIENT)},
        {"bytes_max", json_int(STORED_PER_CLIENT)});
    return database_query(store_sql, row, NULL, err);
}

static cJSON *format_link(const char *secret, const char *name)
{
    AUTO_FREE char *local = http_server_url(), *escaped = http_escape(name);

    *strrchr(local, '/') = '\0';
    return json_format("%s" DOWNLOAD_PATH "%s/%s", access_public_origin() ?: local, secret,
                       escaped);
}

void download_offer(const struct principal *principal, struct buf *paths, cJSON *result)
{
    AUTO_PARCEL struct parcel parcel = {0};
    int64_t expires_at = wall_ms() + download_lifetime_ms;
    char secret[SECRET_DIGITS + 1], when[UNITS_TEXT_SIZE];
    struct error err;

    random_hex(secret, sizeof(secret));
    int r = paths->overflowed
                ? error_set(&err, E2BIG, "there are too many files; pack them, and export that")
                : parcel_open(&parcel, buf_slice(paths), &err);
    if (r < 0 || store(principal, secret, &parcel, expires_at, &err) < 0)
        json_set_string(result, "noLink", err.message);
    else
        JSON_SET(result, {"link", format_link(secret, parcel.name)},
                 {"linkExpires", json_string(units_format_time(expires_at, when))});
}

static void begin_body(struct http_incoming *request, const struct parcel *parcel)
{
    AUTO_FREE char *escaped = http_escape(parcel->name), *plain = xstrdup(parcel->name);

    for (char *c = plain; *(c += strspn(c, LETTERS_AND_DIGITS "._- "));)
        *c = '_';
    AUTO_FREE char *disposition =
        xasprintf("attachment; filename=\"%s\"; filename*=UTF-8''%s", plain, escaped);
    http_add_header(request, "Content-Disposition", disposition);
    http_add_header(request, "Content-Security-Policy", "sandbox; default-src 'none'");
    http_add_header(request, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(request, "Cache-Control", "no-store");
    http_begin_body(request, MHD_HTTP_OK, "application/octet-stream",
                    parcel->is_zip ? MHD_SIZE_UNKNOWN : (uint64_t)parcel->size);
}

static void send_parcel(struct http_incoming *request, struct parcel *parcel, const char *grant)
{
    struct slice piece;
    struct error err;
    int r;

    begin_body(request, parcel);
    if (streq(request->method, "HEAD"))
        return;
    while ((r = parcel_read(parcel, &piece, &err)) == 0 && piece.len)
        if ((grant && !grant_exists(grant)) || http_write(request, piece) < 0)
            break;
    if (r < 0)
        log_line("a download of %s was cut short: %s", parcel->name, err.message);
    if (r < 0 || piece.len)
        http_abort(request);
}

static void refuse(struct http_incoming *request, unsigned status, const char *words)
{
    http_add_header(request, "Cache-Control", "no-store");
    http_reply(request, status, "text/plain; charset=utf-8", slice_of(words));
}

static void serve_link(struct http_incoming *request, const cJSON *row)
{
    AUTO_BUF struct buf paths = {0};
    AUTO_PARCEL struct parcel parcel = {0};

    http_trust(request);
    if (base64_decode_append(&paths, slice_of(json_get_string(row, "paths"))) < 0 ||
        parcel_open(&parcel, buf_slice(&paths), IGNORE_ERROR) < 0 ||
        !streq(parcel.stamp, json_get_string(row, "stamp")))
        refuse(
            request, MHD_HTTP_GONE,
            "These files have been changed or removed. Ask the assistant to export them again.\n");
    else
        send_parcel(request, &parcel, json_get_string(row, "grant_id"));
}

void download_serve(struct http_incoming *request)
{
    static unsigned downloads;
    const char *secret = skip_prefix(request->path, DOWNLOAD_PATH);
    AUTO_JSON cJSON *key = key_of(SLICE(secret, strcspn(secret, "/"))), *rows = NULL;

    int r = database_query("SELECT * FROM downloads WHERE hash = :hash AND expires_at > :now", key,
                           &rows, IGNORE_ERROR);
    if (r == 0 && !rows->child) {
        refuse(request, MHD_HTTP_NOT_FOUND,
               "This link has expired, or is not whole. Ask the assistant to export again.\n");
    } else if (r < 0 || downloads == DOWNLOADS_AT_ONCE) {
        refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "Berth is busy. Try again in a moment.\n");
    } else {
        downloads++;
        serve_link(request, rows->child);
        downloads--;
    }
}

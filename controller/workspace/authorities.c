#include "controller/workspace/authorities.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#define CA_FILE_MAX (4 * MIB)

int authorities_read_file(const char *path, struct buf *pem, struct error *err)
{
    AUTO_BUF struct buf file = BUF_LIMITED(CA_FILE_MAX);
    bool inside = false;
    struct slice line;

    size_t before = pem->len;
    int r = fs_read(path, &file, err);
    if (r < 0)
        return r;

    for (struct slice rest = buf_slice(&file); slice_split(&rest, '\n', &line);) {
        line = slice_trim(line);
        slice_eat(&line, UTF8_BOM);
        if (slice_starts_with(line, "-----BEGIN "))
            inside = slice_is(line, "-----BEGIN CERTIFICATE-----");
        if (inside) {
            buf_append(pem, line);
            buf_putc(pem, '\n');
        }
        inside &= !slice_starts_with(line, "-----END ");
    }
    if (pem->len == before)
        return error_set(err, EINVAL, "%s holds no certificate in PEM form", path);
    return 0;
}

int authorities_read(struct buf *pem, struct error *err)
{
    int r = settings.ca_file ? authorities_read_file(settings.ca_file, pem, err) : 0;

    return r < 0 ? error_wrap(err, r, "BERTH_CA_FILE") : 0;
}

#include "controller/workspace/authorities.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#define CA_FILE_MAX (4 * MIB)

int authorities_read(struct buf *pem, struct error *err)
{
    AUTO_BUF struct buf file = BUF_LIMITED(CA_FILE_MAX);
    bool inside = false;
    struct slice line;

    if (!settings.ca_file)
        return 0;
    int r = fs_read(settings.ca_file, &file, err);
    if (r < 0)
        return error_wrap(err, r, "BERTH_CA_FILE");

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
    if (pem->len == 0)
        return error_set(err, EINVAL, "BERTH_CA_FILE: %s holds no certificate in PEM form",
                         settings.ca_file);
    return 0;
}

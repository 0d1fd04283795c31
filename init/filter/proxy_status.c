#include "init/filter/proxy_status.h"

#define PROXY_HEAD_MAX (16 * KIB)

static int parse_status_line(struct slice line)
{
    struct slice version, digits;
    int64_t status;

    if (!slice_split(&line, ' ', &version) || !slice_split(&line, ' ', &digits) ||
        !(slice_is(version, "HTTP/1.1") || slice_is(version, "HTTP/1.0")) ||
        slice_to_int(slice_trim(digits), 100, 599, &status) < 0)
        return -EPROTO;
    return (int)status;
}

int proxy_status_read(struct stream *proxy)
{
    AUTO_BUF struct buf line = BUF_LIMITED(PROXY_HEAD_MAX);

    int r = stream_read_line(proxy, &line);
    int status = r > 0 ? parse_status_line(buf_slice(&line)) : -EPROTO;
    if (status < 0)
        return status;
    while ((r = stream_read_line(proxy, &line)) > 0 && slice_trim(buf_slice(&line)).len)
        continue;
    return r > 0 ? status : -EPROTO;
}

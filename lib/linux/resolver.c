#include "lib/linux/resolver.h"

#include "lib/base/fs.h"

#define RESOLVER_FILE_MAX (64 * KIB)

bool resolver_parse_line(struct slice line, struct ip_range *server)
{
    if (!slice_eat(&line, "nameserver") || !slice_span(line, " \t"))
        return false;
    line = slice_trim(line);
    return ip_range_parse(slice_head(line, slice_span(line, "0123456789abcdefABCDEF.:")), server);
}

size_t resolver_read(const char *file, struct ip_range servers[RESOLVER_SERVERS_MAX])
{
    AUTO_BUF struct buf text = BUF_LIMITED(RESOLVER_FILE_MAX);
    struct slice line;
    size_t count = 0;

    fs_read(file, &text, IGNORE_ERROR);
    struct slice rest = buf_slice(&text);
    while (count < RESOLVER_SERVERS_MAX && slice_split(&rest, '\n', &line))
        count += resolver_parse_line(line, &servers[count]);
    return count;
}

size_t resolver_servers(struct in_addr servers[RESOLVER_SERVERS_MAX])
{
    struct ip_range all[RESOLVER_SERVERS_MAX];
    size_t count = 0, listed = resolver_read(RESOLVER_FILE, all);

    for (size_t i = 0; i < listed; i++)
        if (all[i].family == AF_INET)
            memcpy(&servers[count++], all[i].first, sizeof(*servers));
    return count;
}

#include "lib/linux/resolver.h"

#include "lib/base/fs.h"

#include <arpa/inet.h>

#define RESOLVER_FILE_MAX (64 * KIB)

size_t resolver_servers(struct in_addr servers[RESOLVER_SERVERS_MAX])
{
    AUTO_BUF struct buf text = BUF_LIMITED(RESOLVER_FILE_MAX);
    char address[INET_ADDRSTRLEN];
    struct slice line, word;
    size_t count = 0;

    fs_read(RESOLVER_FILE, &text, IGNORE_ERROR);
    struct slice rest = buf_slice(&text);
    while (count < RESOLVER_SERVERS_MAX && slice_split(&rest, '\n', &line)) {
        if (!slice_eat(&line, "nameserver"))
            continue;
        line = slice_trim(line);
        if (slice_split(&line, ' ', &word) && slice_copy(word, address, sizeof(address)) &&
            inet_pton(AF_INET, address, &servers[count]) == 1)
            count++;
    }
    return count;
}

#include "agent/exec/listening.h"

#include <netinet/in.h>

#define STATE_LISTEN 0x0a
#define WORD_DIGITS 8

/* A row reads "0: 00000000:1F90 00000000:0000 0A", five more fields, and the socket's inode. */
#define ROW_FORMAT " %*[0-9]: %32[0-9A-F]:%4s %*s %2s %*s %*s %*s %*s %*s %20s"

/* The kernel prints an address as 32-bit words, each as this machine reads it. */
static void parse_address(const char *hex, uint16_t port, struct net_address *address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    for (size_t i = 0; i < ARRAY_SIZE(v6.sin6_addr.s6_addr32); i++) {
        char digits[WORD_DIGITS + 1] = "";

        slice_copy(slice_head(slice_skip(slice_of(hex), i * WORD_DIGITS), WORD_DIGITS), digits,
                   sizeof(digits));
        v6.sin6_addr.s6_addr32[i] = (uint32_t)strtoul(digits, NULL, 16);
    }
    v4.sin_addr.s_addr = v6.sin6_addr.s6_addr32[0];
    if (strlen(hex) == WORD_DIGITS)
        memcpy(&address->storage, &v4, address->len = sizeof(v4));
    else
        memcpy(&address->storage, &v6, address->len = sizeof(v6));
}

/* The listeners come first in a table. */
void listening_read_table(FILE *table, uint16_t port, struct buf *found, struct net_address *first)
{
    char row[256], host[40], local[8], state[8], inode[24];

    while (fgets(row, sizeof(row), table)) {
        if (sscanf(row, ROW_FORMAT, host, local, state, inode) != 4)
            continue;
        if (strtol(state, NULL, 16) != STATE_LISTEN)
            break;
        if (strtol(local, NULL, 16) != port)
            continue;
        if (first && !found->len)
            parse_address(host, port, first);
        buf_printf(found, "socket:[%s]%c", inode, '\0');
    }
}

static void read_table(pid_t pid, const char *file, uint16_t port, struct buf *found,
                       struct net_address *first)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, file);
    FILE *table = fopen(path, "re");

    if (!table)
        return;
    listening_read_table(table, port, found, first);
    fclose(table);
}

struct buf listening_list(pid_t pid, uint16_t port, struct net_address *first)
{
    struct buf found = {0};

    read_table(pid, "tcp", port, &found, first);
    read_table(pid, "tcp6", port, &found, first);
    return found;
}

bool listening_address(uint16_t port, struct net_address *address)
{
    AUTO_BUF struct buf found = listening_list(getpid(), port, address);

    return found.len;
}

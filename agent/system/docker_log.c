#include "agent/system/docker_log.h"

#include "lib/base/fs.h"

#include <fcntl.h>
#include <stdio.h>

/* The file is in memory. When it is full it replaces the one older file. */
#define FILE_MAX ((off_t)(512 * KIB))
#define LOG_LINE_MAX (16 * KIB)

static void append(int *file, struct slice line)
{
    if (*file >= 0 && lseek(*file, 0, SEEK_END) >= FILE_MAX) {
        rename(DOCKER_LOG_FILE, DOCKER_LOG_FILE ".old");
        fd_close(file);
    }
    if (*file < 0)
        *file = open(DOCKER_LOG_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
    fd_write_all(*file, line);
    fd_write_all(*file, slice_of("\n"));
}

void docker_log_record(struct stream *output, struct buf *plain_text)
{
    AUTO_BUF struct buf line = BUF_LIMITED(LOG_LINE_MAX);
    AUTO_CLOSE int file = -1;
    int r;

    while ((r = stream_read_line(output, &line)) > 0 || r == -EMSGSIZE) {
        struct slice text = slice_trim(buf_slice(&line));

        append(&file, buf_slice(&line));
        if (!text.len || slice_starts_with(text, "time=") || slice_starts_with(text, "{"))
            continue;
        if (plain_text->len && buf_room(plain_text))
            buf_putc(plain_text, ' ');
        buf_append(plain_text, slice_head(text, buf_room(plain_text)));
    }
}

/*
 * kill_at_open COUNT PATH...
 *
 * Kills the process that opens the COUNTth of these files and folders, before the open succeeds.
 * It prints a line once it is watching, and ends after the kill.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <unistd.h>

int main(int argc, char *argv[])
{
    int events = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY);

    if (argc < 3 || events < 0)
        err(EXIT_FAILURE, "cannot watch");
    for (int i = 2; i < argc; i++)
        if (fanotify_mark(events, FAN_MARK_ADD, FAN_OPEN_PERM | FAN_ONDIR, AT_FDCWD, argv[i]) < 0)
            err(EXIT_FAILURE, "cannot watch %s", argv[i]);
    if (puts("watching") < 0 || fflush(stdout) < 0)
        return EXIT_FAILURE;

    for (long left = strtol(argv[1], NULL, 10);;) {
        struct fanotify_event_metadata event;

        if (read(events, &event, sizeof(event)) != sizeof(event))
            err(EXIT_FAILURE, "cannot read an event");
        if (--left == 0)
            return event.pid <= 0 || kill(event.pid, SIGKILL) < 0;
        struct fanotify_response allow = {event.fd, FAN_ALLOW};
        if (write(events, &allow, sizeof(allow)) < 0)
            err(EXIT_FAILURE, "cannot answer");
        close(event.fd);
    }
}

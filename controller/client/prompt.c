#include "controller/client/prompt.h"

#include "lib/base/fs.h"

#include <stdio.h>
#include <termios.h>

#define CONTROL_C '\003'

/* While echo is off, ^C ends the line instead of the process, so that echo always comes back. */
static int read_from_terminal(const char *prompt, bool hidden, struct buf *answer)
{
    struct termios usual, quiet;
    char c = '\0';

    if (tcgetattr(STDIN_FILENO, &usual) < 0)
        return -errno;
    quiet = usual;
    quiet.c_lflag &= ~(tcflag_t)(ECHO | ISIG);
    quiet.c_lflag |= ECHONL;
    quiet.c_cc[VEOL] = CONTROL_C;
    tcsetattr(STDIN_FILENO, TCSANOW, hidden ? &quiet : &usual);
    fputs(prompt, stderr);
    while (read(STDIN_FILENO, &c, 1) == 1 && c != '\n' && c != CONTROL_C)
        buf_putc(answer, c);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    return c == CONTROL_C ? -ECANCELED : 0;
}

int prompt_read(const char *prompt, bool hidden, struct buf *answer, struct error *err)
{
    int r = isatty(STDIN_FILENO) ? read_from_terminal(prompt, hidden, answer)
                                 : fd_read_all(STDIN_FILENO, answer);

    return buf_check(answer, "the value", err) ?: r < 0 ? error_sys(err, r, "nothing was read") : 0;
}

/*
 * Typing lines of any length into a terminal.
 *
 * While a program leaves line editing to the kernel (canonical mode), the kernel keeps 4,095 bytes
 * of a line and drops the rest. Ctrl-D in the middle of a line hands over what there is and adds
 * nothing, so a longer line goes in pieces. That must wait until the program reads: if it turned
 * line editing off first, as a REPL does when it starts, it would get the Ctrl-D as a NUL.
 */
#include "agent/exec/input.h"

#include "agent/exec/reading.h"
#include "lib/base/utf8.h"

#include <poll.h>
#include <termios.h>

/* The kernel's limit, less room for the character that ends a piece. */
#define PIECE_MAX (4095 - 8)
#define WRITE_MAX (16 * KIB)

static const int signal_keys[] = {VINTR, VQUIT, VSUSP};
static const int editing_keys[] = {VERASE, VKILL, VWERASE, VLNEXT, VREPRINT, VSTART, VSTOP};

static bool is_key(const struct termios *modes, int key, char byte)
{
    return modes->c_cc[key] != _POSIX_VDISABLE && modes->c_cc[key] == (cc_t)byte;
}

static bool is_any_key(const struct termios *modes, const int *keys, size_t count, char byte)
{
    for (size_t i = 0; i < count; i++)
        if (is_key(modes, keys[i], byte))
            return true;
    return false;
}

static bool ends_line(const struct termios *modes, char byte)
{
    return byte == '\n' || (byte == '\r' && (modes->c_iflag & ICRNL)) ||
           ((modes->c_lflag & ICANON) && is_key(modes, VEOF, byte));
}

static bool sends_signal(const struct termios *modes, char byte)
{
    return (modes->c_lflag & ISIG) && is_any_key(modes, signal_keys, ARRAY_SIZE(signal_keys), byte);
}

static size_t line_len_after(const struct termios *modes, size_t len, char byte)
{
    return ends_line(modes, byte) || sends_signal(modes, byte) ? 0 : len + 1;
}

/* How many leading bytes make no line longer than a piece. A character is kept whole. */
static size_t fitting_prefix(const struct input *input, const struct termios *modes,
                             struct slice bytes)
{
    size_t len = input->line_len, count = 0;

    while (count < bytes.len && (len = line_len_after(modes, len, bytes.data[count])) <= PIECE_MAX)
        count++;
    return count < bytes.len ? utf8_trim_end(slice_head(bytes, count)).len : count;
}

static ssize_t put(struct input *input, const struct termios *modes, struct slice bytes)
{
    ssize_t n = write(input->fd, bytes.data, bytes.len);

    for (ssize_t i = 0; i < n; i++)
        input->line_len = line_len_after(modes, input->line_len, bytes.data[i]);
    return n < 0 ? -errno : n;
}

static int end_piece(struct input *input, const struct termios *modes)
{
    ssize_t n = put(input, modes, SLICE(&modes->c_cc[VEOF], 1));

    input->owes_end_of_piece = n < 0;
    input->ended_piece = n > 0;
    return n < 0 ? (int)n : 0;
}

/* Polling a terminal also makes the kernel deliver what was typed. */
static bool is_ready_for_more(const struct input *input, const struct termios *modes)
{
    if (poll(&(struct pollfd){input->terminal, POLLIN, 0}, 1, 0) != 0)
        return false;
    if (!(modes->c_lflag & ICANON))
        return true;
    return modes->c_cc[VEOF] != _POSIX_VDISABLE && reading_is_possible(input);
}

/* Ctrl-C discards unread input, so it need not wait behind any. */
static ssize_t skip_to_signal(const struct termios *modes, struct slice bytes)
{
    size_t first = bytes.len;

    for (size_t i = 0; i < ARRAY_SIZE(signal_keys); i++) {
        const char *found = memchr(bytes.data, modes->c_cc[signal_keys[i]], first);

        if (found && sends_signal(modes, *found))
            first = (size_t)(found - bytes.data);
    }
    return first < bytes.len ? (ssize_t)first : -EBUSY;
}

static ssize_t extend_full_line(struct input *input, const struct termios *modes,
                                struct slice bytes)
{
    struct slice character = slice_head(bytes, utf8_decode(bytes, &(uint32_t){0}) ?: 1);

    if (!is_ready_for_more(input, modes))
        return skip_to_signal(modes, bytes);
    if (!(modes->c_lflag & ICANON))
        input->line_len = 0;

    ssize_t n = put(input, modes, character);
    /* After an editing key the line may be empty, and Ctrl-D would then be the end of input. */
    if (n > 0 && (modes->c_lflag & ICANON) &&
        !is_any_key(modes, editing_keys, ARRAY_SIZE(editing_keys), *character.data))
        end_piece(input, modes);
    return n;
}

ssize_t typing_write(struct input *input)
{
    struct slice bytes = buf_slice(&input->queued);
    struct termios modes;

    if (tcgetattr(input->fd, &modes) < 0)
        return -errno;
    int r = input->owes_end_of_piece ? end_piece(input, &modes) : 0;
    if (r < 0)
        return r;

    /* The typist's own Ctrl-D would only have handed over the line, and that is done. */
    if (TAKE_VALUE(input->ended_piece, false) && is_key(&modes, VEOF, *bytes.data))
        return 1;

    size_t fitting = fitting_prefix(input, &modes, slice_head(bytes, WRITE_MAX));
    return fitting ? put(input, &modes, slice_head(bytes, fitting))
                   : extend_full_line(input, &modes, bytes);
}

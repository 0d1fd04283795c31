#include "lib/base/screen_guard.h"

#include "lib/base/escape.h"
#include "lib/base/utf8.h"

#define CSI "\033["
#define STRING_INTRODUCERS "]PX^_"
#define PUSHES_MAX 64

/* Shift out and shift in are among them. ENQ is not: it has the terminal type its answerback. */
#define HARMLESS_CONTROLS "\a\b\t\n\v\f\r\016\017"

enum effect {
    REFUSED,
    DRAWS,
    ASKS,
    SETS_MODE,
};

/* The private modes of xterm that a program may change. */
static const struct mode {
    int number;
    bool is_usually_set;
} modes[] = {
    {47, false},   {1047, false}, {1049, false},                /* the alternate screen */
    {1, false},                                                 /* cursor keys */
    {7, true},                                                  /* wrapping */
    {12, false},   {25, true},                                  /* the cursor blinks, shows */
    {1000, false}, {1002, false}, {1003, false}, {1006, false}, /* the mouse */
    {1007, false},                                              /* the wheel sends arrows */
    {1004, false},                                              /* focus */
    {2004, false},                                              /* bracketed paste */
    {2026, false},                                              /* whole frames */
    {2031, false},                                              /* light or dark */
};

static const struct mode *find_mode(struct slice number)
{
    for (const struct mode *mode = modes; mode < modes + ARRAY_SIZE(modes); mode++)
        if (slice_to_int(number, mode->number, mode->number, &(int64_t){0}) == 0)
            return mode;
    return NULL;
}

static void write_mode(struct buf *out, const struct mode *mode, bool set)
{
    buf_printf(out, CSI "?%d%c", mode->number, set ? 'h' : 'l');
}

/* One sequence may name several, so each is passed on by itself. */
static void pass_modes(struct screen_guard *guard, struct slice numbers, bool set, struct buf *out)
{
    for (struct slice number; slice_split(&numbers, ';', &number);) {
        const struct mode *mode = find_mode(number);

        if (!mode)
            continue;
        uint64_t bit = UINT64_C(1) << (mode - modes);
        guard->changed_modes =
            set == mode->is_usually_set ? guard->changed_modes & ~bit : guard->changed_modes | bit;
        write_mode(out, mode, set);
    }
}

static enum effect push(unsigned *pushed)
{
    if (*pushed == PUSHES_MAX)
        return REFUSED;
    ++*pushed;
    return SETS_MODE;
}

/* What the person's own shell has pushed is not the program's to pop. */
static enum effect pop(unsigned *pushed, unsigned count)
{
    if (count > *pushed)
        return REFUSED;
    *pushed -= count;
    return SETS_MODE;
}

/* Most of these move the window, and one has the terminal type its title. */
static enum effect judge_window(struct screen_guard *guard, struct slice numbers)
{
    if (slice_is(numbers, "14") || slice_is(numbers, "16") || slice_is(numbers, "18"))
        return ASKS;
    if (slice_is(numbers, "22") || slice_starts_with(numbers, "22;"))
        return push(&guard->titles_pushed);
    if (slice_is(numbers, "23") || slice_starts_with(numbers, "23;"))
        return pop(&guard->titles_pushed, 1);
    return REFUSED;
}

static enum effect judge_plain(struct screen_guard *guard, struct slice numbers, char final)
{
    if (final == 't')
        return judge_window(guard, numbers);
    if (final == 'c' || final == 'n')
        return ASKS;
    if (final == 'h' || final == 'l')
        return slice_is(numbers, "4") ? DRAWS : REFUSED; /* insertion */
    if (final == 'r')
        guard->has_margins = numbers.len;
    return strchr("@ABCDEFGHIJKLMPSTXZ`abdefmrsu", final) ? DRAWS : REFUSED;
}

/* `form` is the sequence without its introducer and its numbers. */
static enum effect judge_marked(struct screen_guard *guard, const char *form, struct slice numbers)
{
    if (streq(form, ">u"))
        return push(&guard->keyboards_pushed);
    if (streq(form, "<u"))
        return pop(&guard->keyboards_pushed,
                   escape_number(&(struct escape){.parameters = numbers}, 1) ?: 1);
    if (streq(form, "=u"))
        return guard->keyboards_pushed ? SETS_MODE : REFUSED;
    if (streq(form, ">m") && (slice_is(numbers, "4") || slice_starts_with(numbers, "4;"))) {
        guard->has_changed_keys = true;
        return SETS_MODE;
    }
    if (streq(form, " q")) {
        guard->has_changed_cursor = true;
        return SETS_MODE;
    }
    if (streq(form, "?n"))
        return slice_is(numbers, "6") || slice_is(numbers, "996") ? ASKS : REFUSED;
    if (streq(form, "?$p"))
        return find_mode(numbers) ? ASKS : REFUSED;
    return streq(form, "?u") || streq(form, ">c") || streq(form, ">q") ? ASKS : REFUSED;
}

/* Modes are passed on here, and the rest is left to the caller. */
static enum effect judge_control(struct screen_guard *guard, const struct escape *escape,
                                 struct buf *out)
{
    struct slice mark = slice_head(escape->parameters, slice_span(escape->parameters, "<=>?"));
    struct slice rest = slice_skip(escape->parameters, mark.len);
    struct slice numbers = slice_head(rest, slice_span(rest, "0123456789;:"));
    struct slice intermediates = slice_skip(rest, numbers.len);

    if (!mark.len && !intermediates.len)
        return judge_plain(guard, numbers, escape->final);

    AUTO_FREE char *form =
        xasprintf("%.*s%.*s%c", SLICE_ARG(mark), SLICE_ARG(intermediates), escape->final);
    if (!streq(form, "?h") && !streq(form, "?l"))
        return judge_marked(guard, form, numbers);
    pass_modes(guard, numbers, escape->final == 'h', out);
    return REFUSED;
}

static enum effect judge_simple(const struct escape *escape)
{
    if (slice_is(escape->parameters, "(") || slice_is(escape->parameters, ")"))
        return strchr("0B", escape->final) ? DRAWS : REFUSED;
    if (escape->parameters.len)
        return REFUSED;
    return strchr("=>", escape->final)      ? SETS_MODE
           : strchr("78DEM", escape->final) ? DRAWS
                                            : REFUSED;
}

/* A link of another kind would name a file or a program of the person's own machine. */
static bool is_web_link(struct slice text)
{
    struct slice options;

    return slice_split(&text, ';', &options) &&
           (!text.len || slice_starts_with(text, "https://") || slice_starts_with(text, "http://"));
}

static enum effect judge_string(struct slice whole)
{
    struct slice text = slice_head(whole, whole.len - (slice_ends_with(whole, "\a") ? 1 : 2));

    if (!slice_eat(&text, "\033]") || escape_plain_prefix(text) < text.len || !utf8_is_text(text))
        return REFUSED;
    if (slice_is(text, "10;?") || slice_is(text, "11;?")) /* the colours of text and background */
        return ASKS;
    if (slice_starts_with(text, "0;") || slice_starts_with(text, "2;")) /* the title */
        return DRAWS;
    return slice_eat(&text, "8;") && is_web_link(text) ? DRAWS : REFUSED;
}

static size_t pass_escape(struct screen_guard *guard, struct slice bytes, enum screen_age age,
                          struct buf *out)
{
    struct escape escape = escape_scan(bytes);
    struct slice whole = slice_head(bytes, escape.len);
    enum effect effect = escape.kind == ESCAPE_CONTROL  ? judge_control(guard, &escape, out)
                         : escape.kind == ESCAPE_SIMPLE ? judge_simple(&escape)
                         : escape.kind == ESCAPE_STRING ? judge_string(whole)
                                                        : REFUSED;

    guard->in_long_string = escape.kind == ESCAPE_MALFORMED && escape.len == 2 &&
                            strchr(STRING_INTRODUCERS, bytes.data[1]);
    if (effect == SETS_MODE || (effect == DRAWS && age != SCREEN_PAST) ||
        (effect == ASKS && age == SCREEN_LIVE))
        buf_append(out, whole);
    return escape.len;
}

void screen_guard_pass(struct screen_guard *guard, struct slice bytes, enum screen_age age,
                       struct buf *out)
{
    buf_append(&guard->unfinished, bytes);

    struct slice whole = escape_trim_end(buf_slice(&guard->unfinished)), rest = whole;
    for (size_t len; rest.len; rest = slice_skip(rest, len)) {
        bool is_shown = age != SCREEN_PAST && !guard->in_long_string;

        if (rest.data[0] == ESCAPE_BYTE) {
            len = pass_escape(guard, rest, age, out);
            continue;
        }
        if (!(len = escape_plain_prefix(rest))) {
            len = escape_control_length(rest);
            is_shown &= rest.data[0] && strchr(HARMLESS_CONTROLS, rest.data[0]);
            guard->in_long_string = false;
        }
        if (is_shown)
            utf8_append_text(out, slice_head(rest, len));
    }
    buf_consume(&guard->unfinished, whole.len);
}

void screen_guard_end(struct screen_guard *guard, struct buf *out)
{
    if (guard->keyboards_pushed)
        buf_printf(out, CSI "<%uu", guard->keyboards_pushed);
    if (guard->has_margins) /* which moves the cursor */
        buf_puts(out, "\0337" CSI "r\0338");
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
        if (guard->changed_modes >> i & 1)
            write_mode(out, &modes[i], modes[i].is_usually_set);
    for (unsigned i = 0; i < guard->titles_pushed; i++)
        buf_puts(out, CSI "23t");
    if (guard->has_changed_keys)
        buf_puts(out, CSI ">4m");
    if (guard->has_changed_cursor)
        buf_puts(out, CSI "0 q");

    /* No colour, character set, insertion, keypad or link is left to disguise what follows. */
    buf_puts(out, CSI "m\033(B\017" CSI "4l\033>\033]8;;\033\\");
    buf_free(&guard->unfinished);
    *guard = (struct screen_guard){0};
}

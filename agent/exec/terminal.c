#include "agent/exec/terminal.h"

#include "lib/base/escape.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <strings.h>
#include <vterm.h>

#define PARAMETERS_MAX 8
#define PARAMETER_DIGITS_MAX 4
#define TEXT_PIECE_MAX 64
#define FUNCTION_KEYS 12

struct terminal {
    VTerm *vterm; /* NULL once frozen */
    VTermScreen *screen;
    int rows, columns;
    terminal_typist *type;
    void *context;
    struct buf *pressed; /* where a key's bytes go while it is pressed */
    struct buf unfinished, last_screen;
    char last_character;
    bool alternate;
};

static void on_output(const char *bytes, size_t len, void *argument)
{
    struct terminal *terminal = argument;

    if (terminal->pressed)
        buf_append(terminal->pressed, SLICE(bytes, len));
    else
        terminal->type(SLICE(bytes, len), terminal->context);
}

static int on_property(VTermProp property, VTermValue *value, void *argument)
{
    struct terminal *terminal = argument;

    if (property == VTERM_PROP_ALTSCREEN)
        terminal->alternate = value->boolean;
    return 1;
}

struct terminal *terminal_new(uint16_t rows, uint16_t columns, terminal_typist *type, void *context)
{
    static const VTermScreenCallbacks callbacks = {.settermprop = on_property};
    struct terminal *terminal = NEW(struct terminal);

    *terminal =
        (struct terminal){.rows = rows, .columns = columns, .type = type, .context = context};
    terminal->vterm = vterm_new(rows, columns);
    vterm_set_utf8(terminal->vterm, true);
    vterm_output_set_callback(terminal->vterm, on_output, terminal);
    terminal->screen = vterm_obtain_screen(terminal->vterm);
    vterm_screen_set_callbacks(terminal->screen, &callbacks, terminal);
    vterm_screen_enable_altscreen(terminal->screen, true);
    vterm_screen_reset(terminal->screen, true);
    return terminal;
}

void terminal_free(struct terminal *terminal)
{
    if (!terminal)
        return;
    if (terminal->vterm)
        vterm_free(terminal->vterm);
    buf_free(&terminal->unfinished);
    buf_free(&terminal->last_screen);
    free(terminal);
}

/*
 * libvterm trusts its input: too many parameters overrun an array, and a repeat with nothing to
 * repeat never ends. So it is shown only whole, modest sequences that can change the screen's text.
 */
static bool is_modest(struct slice parameters)
{
    struct slice number;
    size_t count = 0;

    if (!slice_eat(&parameters, "?"))
        slice_eat(&parameters, ">");
    while (slice_split(&parameters, ';', &number))
        if (++count > PARAMETERS_MAX || number.len > PARAMETER_DIGITS_MAX ||
            strspn(number.data, "0123456789") < number.len)
            return false;
    return true;
}

static bool is_wanted(const struct escape *escape)
{
    if (escape->kind == ESCAPE_CONTROL)
        return strchr("@ABCDEFGHIJKLMPSTXZ`acdefghlnr", escape->final) &&
               is_modest(escape->parameters);
    if (escape->kind != ESCAPE_SIMPLE)
        return false;
    if (escape->parameters.len)
        return (slice_is(escape->parameters, "(") || slice_is(escape->parameters, ")")) &&
               strchr("0B", escape->final);
    return strchr("78=>DEHMc", escape->final);
}

static void emulate(struct terminal *terminal, struct slice bytes)
{
    vterm_input_write(terminal->vterm, bytes.data, bytes.len);
}

static size_t show_escape(struct terminal *terminal, struct slice bytes)
{
    struct escape escape = escape_scan(bytes);

    if (is_wanted(&escape))
        emulate(terminal, slice_head(bytes, escape.len));
    else if (escape.kind == ESCAPE_CONTROL && escape.final == 'b' && terminal->last_character)
        for (int n = MIN((int)escape_number(&escape, 1), terminal->columns); n > 0; n--)
            emulate(terminal, SLICE(&terminal->last_character, 1));
    return escape.len;
}

/* It also sizes arrays on the stack by the length of the text, so that goes in small pieces. */
static size_t show_text(struct terminal *terminal, struct slice text)
{
    size_t len = utf8_text_prefix(slice_head(text, TEXT_PIECE_MAX));

    emulate(terminal, len ? slice_head(text, len) : slice_of(UTF8_REPLACEMENT));
    terminal->last_character =
        (char)(len && isascii(text.data[len - 1]) ? text.data[len - 1] : '\0');
    return len ?: 1;
}

void terminal_show(struct terminal *terminal, struct slice bytes)
{
    buf_append(&terminal->unfinished, bytes);

    struct slice whole = escape_trim_end(buf_slice(&terminal->unfinished)), rest = whole;
    for (size_t len; rest.len; rest = slice_skip(rest, len)) {
        if ((len = escape_plain_prefix(slice_head(rest, TEXT_PIECE_MAX + 1)))) {
            len = show_text(terminal, slice_head(rest, len));
        } else if (rest.data[0] == ESCAPE_BYTE) {
            len = show_escape(terminal, rest);
        } else if ((len = escape_control_length(rest)) == 1) {
            emulate(terminal, slice_head(rest, len));
        }
    }
    buf_consume(&terminal->unfinished, whole.len);
}

static void trim_end(struct buf *text, char blank)
{
    size_t len = text->len;

    while (len && text->data[len - 1] == blank)
        len--;
    buf_truncate(text, len);
}

static void render(const struct terminal *terminal, struct buf *out)
{
    for (int row = 0; row < terminal->rows; row++) {
        VTermScreenCell cell;

        for (int column = 0; column < terminal->columns; column += MAX(cell.width, 1)) {
            vterm_screen_get_cell(terminal->screen, (VTermPos){row, column}, &cell);
            /* The second half of a wide character, whose first half has been overwritten. */
            if (!cell.chars[0] || cell.chars[0] == UINT32_MAX) {
                buf_putc(out, ' ');
                continue;
            }
            for (size_t i = 0; i < VTERM_MAX_CHARS_PER_CELL && cell.chars[i]; i++)
                utf8_append_codepoint(out, cell.chars[i]);
        }
        trim_end(out, ' ');
        buf_putc(out, '\n');
    }
    trim_end(out, '\n');
}

void terminal_freeze(struct terminal *terminal)
{
    render(terminal, &terminal->last_screen);
    vterm_free(TAKE_PTR(terminal->vterm));
    buf_free(&terminal->unfinished);
}

bool terminal_on_alternate_screen(const struct terminal *terminal)
{
    return terminal->alternate;
}

void terminal_describe(const struct terminal *terminal, cJSON *run)
{
    AUTO_BUF struct buf text = {0};
    VTermPos cursor;

    if (!terminal->vterm) {
        json_set_text(run, "screen", buf_slice(&terminal->last_screen));
        return;
    }
    render(terminal, &text);
    json_set_text(run, "screen", buf_slice(&text));

    cJSON *position = cJSON_AddObjectToObject(run, "cursor");
    vterm_state_get_cursorpos(vterm_obtain_state(terminal->vterm), &cursor);
    json_set_int(position, "row", cursor.row + 1);
    json_set_int(position, "column", cursor.col + 1);
}

static VTermKey key_named(const char *name)
{
    static const struct {
        const char *name;
        VTermKey key;
    } keys[] = {
        {"Enter", VTERM_KEY_ENTER},
        {"Tab", VTERM_KEY_TAB},
        {"Escape", VTERM_KEY_ESCAPE},
        {"Esc", VTERM_KEY_ESCAPE},
        {"Backspace", VTERM_KEY_BACKSPACE},
        {"Delete", VTERM_KEY_DEL},
        {"Up", VTERM_KEY_UP},
        {"Down", VTERM_KEY_DOWN},
        {"Left", VTERM_KEY_LEFT},
        {"Right", VTERM_KEY_RIGHT},
        {"Home", VTERM_KEY_HOME},
        {"End", VTERM_KEY_END},
        {"PageUp", VTERM_KEY_PAGEUP},
        {"PageDown", VTERM_KEY_PAGEDOWN},
        {"Insert", VTERM_KEY_INS},
    };
    int64_t number;

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (strcasecmp(name, keys[i].name) == 0)
            return keys[i].key;
    if (*name == 'F' && slice_to_int(slice_of(name + 1), 1, FUNCTION_KEYS, &number) == 0)
        return (VTermKey)VTERM_KEY_FUNCTION(number);
    return VTERM_KEY_NONE;
}

static const char *skip_control_prefix(const char *key)
{
    static const char *const prefixes[] = {"C-", "Ctrl-", "Ctrl+", "^"};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncasecmp(key, prefixes[i], strlen(prefixes[i])) == 0)
            return key + strlen(prefixes[i]);
    return NULL;
}

int terminal_press(struct terminal *terminal, const char *key, struct buf *out, struct error *err)
{
    const char *controlled = skip_control_prefix(key);
    VTermKey special = key_named(key);
    uint32_t codepoint;

    if (special != VTERM_KEY_NONE) {
        terminal->pressed = out;
        vterm_keyboard_key(terminal->vterm, special, VTERM_MOD_NONE);
        terminal->pressed = NULL;
        return 0;
    }
    if (strcasecmp(key, "Space") == 0)
        return buf_putc(out, ' ');
    if (*key && utf8_decode(slice_of(key), &codepoint) == strlen(key))
        return buf_puts(out, key);
    if (controlled && strlen(controlled) == 1 && *controlled >= '@')
        return buf_putc(out, (char)(*controlled & 0x1f));
    return error_set(err, EINVAL,
                     "there is no key \"%.*s\", and nothing was typed; use one character, C-c and "
                     "the like, Enter, Tab, Escape, Space, Backspace, Delete, Insert, Up, Down, "
                     "Left, Right, Home, End, PageUp, PageDown or F1 to F12",
                     SLICE_ARG(slice_of(key)));
}

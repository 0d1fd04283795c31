#include "lib/base/charset.h"

#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <stdio.h>

#define MODULES_VARIABLE "GCONV_PATH"
#define CONVERTED_AT_ONCE (16 * KIB)

/* The file that lists the charsets that may be opened, or "" if all may. */
static char names_path[PATH_MAX];

/*
 * Names that iconv lacks, or reads otherwise than editors and ripgrep do. Its Shift_JIS has a yen
 * sign in place of the backslash, which no source file means.
 */
static const struct {
    const char *typed, *charset;
} spellings[] = {
    {"Shift_JIS", "CP932"},    {"SJIS", "CP932"},         {"MS_Kanji", "CP932"},
    {"Latin-1", "ISO-8859-1"}, {"MacRoman", "MACINTOSH"}, {"KS_C_5601-1987", "CP949"},
    {"UTF-8", "UTF-8"},        {"UTF-16", "UTF-16"},      {"UTF-32", "UTF-32"},
    {"UTF-16LE", "UTF-16LE"},  {"UTF-16BE", "UTF-16BE"},
};

/* The C library reads the variable once, when the first converter is opened. */
void charset_use_modules(const char *folder)
{
    const char *inherited = getenv(MODULES_VARIABLE);
    AUTO_FREE char *saved = inherited ? xstrdup(inherited) : NULL;

    snprintf(names_path, sizeof(names_path), "%s/names", folder);
    setenv(MODULES_VARIABLE, folder, true);
    AUTO(iconv_close) iconv_t first = charset_open("UTF-8", "ASCII");
    if (saved)
        setenv(MODULES_VARIABLE, saved, true);
    else
        unsetenv(MODULES_VARIABLE);
}

static bool same_but_for_dashes(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

/* For any other name, the C library would go on to the modules of the system around it. */
static bool has_module(const char *charset)
{
    AUTO_BUF struct buf names = {0};
    struct slice name;

    if (!*names_path)
        return true;
    fs_read(names_path, &names, IGNORE_ERROR);
    for (struct slice rest = buf_slice(&names); slice_split(&rest, '\n', &name);)
        if (slice_is_any_case(name, charset))
            return true;
    return false;
}

/* iconv takes "" for the locale's charset, and "//IGNORE" for leave to drop characters. */
static bool is_plain_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_.:", *c))
            return false;
    return isalnum((unsigned char)*name);
}

int charset_find(const char *typed, const char **charset, struct error *err)
{
    const char *name = typed;

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (same_but_for_dashes(typed, spellings[i].typed))
            name = spellings[i].charset;

    AUTO(iconv_close)
    iconv_t converter =
        is_plain_name(name) && has_module(name) ? charset_open("UTF-8", name) : NULL;
    if (!converter)
        return error_set(err, EINVAL,
                         "charset \"%.*s\" is not known; give a name such as windows-1252, "
                         "ISO-8859-2, Shift_JIS, GB18030, Big5, EUC-KR, KOI8-R or UTF-16LE",
                         SLICE_ARG(slice_of(typed)));
    *charset = name;
    return 0;
}

const char *charset_of_mark(struct slice bytes)
{
    if (slice_equal(slice_head(bytes, 4), SLICE("\xff\xfe\0\0", 4)))
        return "UTF-32LE";
    if (slice_equal(slice_head(bytes, 4), SLICE("\0\0\xfe\xff", 4)))
        return "UTF-32BE";
    if (slice_starts_with(bytes, "\xff\xfe"))
        return "UTF-16LE";
    if (slice_starts_with(bytes, "\xfe\xff"))
        return "UTF-16BE";
    return slice_starts_with(bytes, UTF8_BOM) ? "UTF-8" : NULL;
}

iconv_t charset_open(const char *to, const char *from)
{
    iconv_t converter = iconv_open(to, from);

    return (intptr_t)converter == -1 ? NULL : converter;
}

int charset_convert(iconv_t converter, struct slice *in, struct buf *out)
{
    int r = in && !in->len ? 0 : -E2BIG;

    while (r == -E2BIG) {
        char converted[CONVERTED_AT_ONCE], *end = converted;
        size_t room = sizeof(converted);
        size_t done =
            iconv(converter, in ? (char **)&in->data : NULL, in ? &in->len : NULL, &end, &room);

        r = done == (size_t)-1 ? -errno : 0;
        r = buf_append(out, SLICE(converted, (size_t)(end - converted))) ?: r;
    }
    return r;
}

int charset_convert_all(const char *to, const char *from, struct slice *in, struct buf *out)
{
    AUTO(iconv_close) iconv_t converter = charset_open(to, from);

    if (!converter)
        return -ENOTSUP;
    int r = charset_convert(converter, in, out);
    return charset_convert(converter, NULL, out) ?: r;
}

int charset_decode_marked(struct slice bytes, struct buf *out, struct error *err)
{
    const char *charset = charset_of_mark(bytes) ?: "UTF-8";
    AUTO_BUF struct buf converted = {0};

    if (!streq(charset, "UTF-8")) {
        if (charset_convert_all("UTF-8", charset, &bytes, &converted) < 0)
            return error_set(err, EILSEQ,
                             "it starts as %s does, but cannot be read so; save the file as UTF-8",
                             charset);
        bytes = buf_slice(&converted);
    }
    slice_eat(&bytes, UTF8_BOM);
    buf_append(out, bytes);
    return buf_check(out, "the file", err);
}

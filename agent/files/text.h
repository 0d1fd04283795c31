/*
 * A file's bytes as UTF-8 text, and back again, so that a change made in between touches no other
 * byte. A byte order mark stays in the text.
 *
 * Nothing is guessed. A file is Unicode if it has a mark or is valid UTF-8; any other is in the
 * charset that the caller names, or else in an unknown one, of which only the ASCII can be changed.
 * A named charset also holds for a file that is all ASCII, as an empty one or ISO-2022-JP is.
 */
#pragma once

#include "lib/base/buf.h"

#define PARAM_CHARSET                                                                              \
    {                                                                                              \
        .name = "charset", .type = PARAM_STRING, .since = 2,                                       \
        .description = "If not Unicode, as Shift_JIS."                                             \
    }

enum text_kind {
    TEXT_UTF8,      /* perhaps with some NULs, or stray bytes if a mark or the caller vouches */
    TEXT_CONVERTED, /* from `charset` */
    TEXT_UNKNOWN,   /* the bytes as they are */
    TEXT_BINARY,
};

struct text_encoding {
    enum text_kind kind;
    const char *charset; /* NULL if unknown or binary */
    bool disputed;       /* it is valid UTF-8, perhaps by chance, and the caller named another */
};

/* What the bytes of a file are like. It starts zeroed. */
struct text_survey {
    const char *marked; /* the charset that a byte order mark announces */
    size_t bytes, nuls;
    bool has_stray, has_non_ascii;
};

bool text_is_ascii(struct slice bytes);

/* Takes the next piece of the file, which must not end within a UTF-8 character. */
void text_survey_add(struct text_survey *survey, struct slice bytes);

/* `charset` is the tool's argument, here and below, and may be NULL. */
int text_choose_encoding(const struct text_survey *survey, const char *charset,
                         struct text_encoding *encoding, struct error *err);

struct text {
    struct text_encoding encoding;
    struct slice chars; /* the bytes given to text_decode, or `storage` */
    struct buf storage;
};

/* Fails on binary, and unless encoding the text again gives the same bytes. */
int text_decode(struct slice bytes, const char *charset, struct text *text, struct error *err);

void text_release(struct text *text);
#define AUTO_TEXT CLEANUP(text_release)

/* Fails if the charset is in doubt and `piece`, which a change looks for or adds, is not ASCII. */
int text_check_change(struct text_encoding encoding, struct slice piece, struct error *err);

/* Appends to `out`. Fails, naming the character, unless it would be read back the same. */
int text_encode(struct slice chars, struct text_encoding encoding, struct buf *out,
                struct error *err);

/* Appends `chars` for showing: a NUL, or a byte that is not text in this encoding, as \xNN. */
int text_escape(struct slice chars, enum text_kind kind, struct buf *out);

/* As much of the start of `chars` as text_escape turns into no more than `limit` bytes. */
struct slice text_fit_escaped(struct slice chars, enum text_kind kind, size_t limit);

/* A last line counts whether or not it ends with a newline. */
size_t text_count_lines(struct slice text);

/* The number, from 1, of the line that holds an offset. */
size_t text_line_number(struct slice text, size_t offset);

/* The offset at which the line that holds `offset` starts. */
size_t text_line_start(struct slice text, size_t offset);

/* The offset just past the `count`th newline from `offset` on, or the end of the text. */
size_t text_skip_lines(struct slice text, size_t offset, size_t count);

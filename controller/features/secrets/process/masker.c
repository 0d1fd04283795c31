#include "controller/features/secrets/process/masker.h"

#include "lib/base/digest.h"
#include "lib/json/json_text.h"

#define URL_SAFE LETTERS_AND_DIGITS "-._~"
#define WORD_CHARACTERS URL_SAFE "+/=%\\"

/* What a pause can give away of a key: so many letters, and at most this part of it. */
#define SHORT_WORD_MAX 8
#define SHORT_WORD_PARTS 4

#define BASE64_GROUP 3 /* bytes, which become 4 digits of 6 bits */
#define BASE64_BITS 6

static void add_form(struct mask_set *set, struct slice form)
{
    struct slice known;

    if (form.len < MASKED_LENGTH_MIN)
        return;
    for (struct slice rest = buf_slice(&set->forms); slice_split(&rest, '\0', &known);)
        if (slice_equal(known, form))
            return;
    buf_add_string(&set->forms, form);
    set->longest = MAX(set->longest, form.len);
    set->shortest = MIN(set->shortest ?: form.len, form.len);
    for (size_t i = 0; i < form.len; i++)
        set->in_word[(unsigned char)form.data[i]] = true;
}

/* The digits that depend on the key alone, when `offset` bytes of its first group come before it.
 */
static void add_base64(struct mask_set *set, const char *key, size_t offset)
{
    AUTO_BUF struct buf shifted = {0}, digits = {0};

    buf_printf(&shifted, "%*s%s", (int)offset, "", key);
    base64_append(&digits, buf_slice(&shifted));
    add_form(set, slice_between(buf_slice(&digits), howmany(offset * CHAR_BIT, BASE64_BITS),
                                shifted.len * CHAR_BIT / BASE64_BITS));
}

/* Some encoders escape a slash, and others do not. */
static void add_json(struct mask_set *set, const char *key)
{
    AUTO_BUF struct buf escaped = {0}, slashes = {0};

    json_escape(&escaped, slice_of(key));
    for (size_t i = 0; i < escaped.len; i++)
        buf_printf(&slashes, "%s%c", escaped.data[i] == '/' ? "\\" : "", escaped.data[i]);
    add_form(set, buf_slice(&escaped));
    add_form(set, buf_slice(&slashes));
}

static void add_url(struct mask_set *set, const char *key)
{
    AUTO_BUF struct buf encoded = {0};

    for (; *key; key++)
        buf_printf(&encoded, strchr(URL_SAFE, *key) ? "%c" : "%%%02X", (unsigned char)*key);
    add_form(set, buf_slice(&encoded));
}

void mask_set_add(struct mask_set *set, const char *key)
{
    if (strlen(key) < MASKED_LENGTH_MIN)
        return;
    for (const char *c = WORD_CHARACTERS; *c; c++)
        set->in_word[(unsigned char)*c] = true;
    add_form(set, slice_of(key));
    for (size_t offset = 0; offset < BASE64_GROUP; offset++)
        add_base64(set, key, offset);
    add_json(set, key);
    add_url(set, key);
}

void mask_set_free(struct mask_set *set)
{
    buf_free(&set->forms);
}

/*
 * Knows a key by at most its first `letters`. `copy` ends as `text` does, and may begin later. Keys
 * that overlap are all covered.
 */
static void star_out(const struct mask_set *set, size_t letters, struct slice text, char *copy,
                     size_t copy_len)
{
    size_t missing = text.len - copy_len;
    struct slice form;

    for (struct slice rest = buf_slice(&set->forms); slice_split(&rest, '\0', &form);) {
        struct slice sign = slice_head(form, letters);

        for (const char *at = text.data;
             (at = memmem(at, text.len - (size_t)(at - text.data), sign.data, sign.len)); at++) {
            size_t start = (size_t)(at - text.data), end = MIN(start + form.len, text.len);

            if (end > missing)
                memset(copy + MAX(start, missing) - missing, '*', end - MAX(start, missing));
        }
    }
}

void mask_set_apply(const struct mask_set *set, struct buf *text, size_t start)
{
    AUTO_BUF struct buf original = {0};

    buf_append(&original, slice_skip(buf_slice(text), start));
    if (original.len)
        star_out(set, SIZE_MAX, buf_slice(&original), text->data + start, original.len);
}

static void pass_on(struct masker *masker, size_t len, struct buf *out)
{
    buf_append(out, slice_head(buf_slice(&masker->held), len));
    buf_consume(&masker->held, len);
}

void masker_feed(struct masker *masker, struct slice bytes, struct buf *out)
{
    const struct mask_set *set = masker->set;
    struct buf *recent = &masker->recent, *held = &masker->held;
    size_t word = 0;

    if (!bytes.len)
        return;
    buf_append(recent, bytes);
    buf_append(held, bytes);
    star_out(set, SIZE_MAX, buf_slice(recent), held->data, held->len);

    while (word + 1 < set->longest && word < recent->len &&
           set->in_word[(unsigned char)recent->data[recent->len - word - 1]])
        word++;
    buf_consume(recent, recent->len - word);
    pass_on(masker, held->len - MIN(word, held->len), out);
}

static size_t short_word(const struct mask_set *set)
{
    return MIN(SHORT_WORD_MAX, set->shortest / SHORT_WORD_PARTS);
}

void masker_pause(struct masker *masker, struct buf *out)
{
    if (masker->recent.len <= short_word(masker->set))
        masker_finish(masker, out);
}

void masker_finish(struct masker *masker, struct buf *out)
{
    pass_on(masker, masker->held.len, out);
}

void masker_finish_cut(struct masker *masker, struct buf *out)
{
    if (masker->held.len)
        star_out(masker->set, short_word(masker->set), buf_slice(&masker->recent),
                 masker->held.data, masker->held.len);
    masker_finish(masker, out);
}

void masker_free(struct masker *masker)
{
    buf_free(&masker->recent);
    buf_free(&masker->held);
}

#include "lib/dns/name.h"

#include <ctype.h>

#define NAME_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63

static bool is_label(struct slice label)
{
    return label.len && label.len <= LABEL_LENGTH_MAX && label.data[0] != '-' &&
           slice_span(label, LETTERS_AND_DIGITS "-_") == label.len;
}

/* Returns how many labels it has, or 0. */
static size_t copy_labels(struct slice text, char *name)
{
    struct slice label = SLICE_NONE;
    size_t count = 0;

    text.len -= slice_ends_with(text, ".");
    if (text.len > NAME_LENGTH_MAX || slice_ends_with(text, "."))
        return 0;
    for (struct slice rest = text; slice_split(&rest, '.', &label); count++)
        if (!is_label(label))
            return 0;
    if (!count || isdigit((unsigned char)label.data[0]))
        return 0;
    for (size_t i = 0; i < text.len; i++)
        name[i] = (char)tolower((unsigned char)text.data[i]);
    name[text.len] = '\0';
    return count;
}

bool dns_name_parse(struct slice text, char name[DNS_NAME_SIZE])
{
    return copy_labels(text, name) >= 2;
}

bool dns_pattern_parse(struct slice text, char pattern[DNS_NAME_SIZE])
{
    if (slice_is(text, DNS_ANY_NAME))
        return slice_copy(text, pattern, DNS_NAME_SIZE);
    if (!slice_eat(&text, "*."))
        return dns_name_parse(text, pattern);
    return copy_labels(text, stpcpy(pattern, "*.")) > 0;
}

bool dns_name_matches(struct slice pattern, const char *name)
{
    struct slice whole = slice_of(name);

    if (slice_is(pattern, DNS_ANY_NAME))
        return true;
    if (!slice_eat(&pattern, "*"))
        return slice_equal(pattern, whole);
    return whole.len > pattern.len &&
           slice_equal(slice_skip(whole, whole.len - pattern.len), pattern);
}

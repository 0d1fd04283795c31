#include "lib/base/suggest.h"

#include <ctype.h>

#define SLIPS_MAX 2
#define UNRELATED_WEIGHT 4

size_t suggest_distance(struct slice a, struct slice b)
{
    size_t row[SUGGEST_LENGTH_MAX + 1];

    a = slice_head(a, SUGGEST_LENGTH_MAX);
    b = slice_head(b, SUGGEST_LENGTH_MAX);
    for (size_t j = 0; j <= b.len; j++)
        row[j] = j;
    for (size_t i = 0; i < a.len; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < b.len; j++) {
            bool differ = tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]);
            size_t replaced = diagonal + differ;

            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b.len];
}

/* Whether the letters of `part` occur in order in `whole`, as in cmd and command. */
static bool abbreviates(const char *part, const char *whole)
{
    for (; *part && *whole; whole++)
        if (tolower((unsigned char)*part) == tolower((unsigned char)*whole))
            part++;
    return !*part;
}

void suggest_offer(struct suggestion *suggestion, const char *candidate)
{
    const char *wanted = suggestion->wanted;
    size_t distance = suggest_distance(slice_of(wanted), slice_of(candidate));
    bool related = abbreviates(wanted, candidate) || abbreviates(candidate, wanted);
    bool is_close = related || distance <= SLIPS_MAX;

    if (!related)
        distance *= UNRELATED_WEIGHT;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
        suggestion->is_close = is_close;
    }
}

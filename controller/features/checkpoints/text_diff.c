#include "controller/features/checkpoints/text_diff.h"

#define CONTEXT_LINES 3
#define EDITS_MAX 1024
#define COMPARISONS_MAX (16 * 1000 * 1000)

struct side {
    struct slice *lines; /* each with its newline, if it has one */
    bool *differs;
    long count;
};

static void side_release(struct side *side)
{
    free(side->lines);
    free(side->differs);
}

static struct side split_lines(struct slice text)
{
    size_t most = 1;

    for (size_t i = 0; i < text.len; i++)
        most += text.data[i] == '\n';

    struct side side = {xcalloc(most, sizeof(struct slice)), xcalloc(most + 1, sizeof(bool)), 0};
    while (text.len) {
        const char *end = memchr(text.data, '\n', text.len);
        size_t len = end ? (size_t)(end - text.data) + 1 : text.len;

        side.lines[side.count++] = slice_head(text, len);
        text = slice_skip(text, len);
    }
    return side;
}

/* With d edits, the furthest x on the diagonal k = x - y is in reach[d * d + d + k]. */
static long *row_of(long *reach, long d)
{
    return reach + d * d + d;
}

static bool comes_by_insertion(long *reach, long d, long k)
{
    const long *above = row_of(reach, d - 1);

    return k == -d || (k != d && above[k - 1] < above[k + 1]);
}

static void mark_path(long *reach, long d, long k, struct side a, struct side b)
{
    for (; d > 0; d--) {
        bool is_insertion = comes_by_insertion(reach, d, k);

        k += is_insertion ? 1 : -1;
        long x = row_of(reach, d - 1)[k];
        *(is_insertion ? &b.differs[x - k] : &a.differs[x]) = true;
    }
}

/* Marks the fewest lines that must go and come. False if finding them is too much work. */
static bool mark_shortest(struct side a, struct side b)
{
    long edits_max = MIN(a.count + b.count, EDITS_MAX), comparisons = 0;
    AUTO_FREE long *reach = xcalloc((size_t)((edits_max + 1) * (edits_max + 1)), sizeof(long));

    for (long d = 0; d <= edits_max && comparisons < COMPARISONS_MAX; d++) {
        for (long k = -d; k <= d; k += 2) {
            long x = d == 0                            ? 0
                     : comes_by_insertion(reach, d, k) ? row_of(reach, d - 1)[k + 1]
                                                       : row_of(reach, d - 1)[k - 1] + 1;

            for (; x < a.count && x - k < b.count && slice_equal(a.lines[x], b.lines[x - k]); x++)
                comparisons++;
            row_of(reach, d)[k] = x;
            if (x == a.count && x - k == b.count) {
                mark_path(reach, d, k, a, b);
                return true;
            }
        }
    }
    return false;
}

static void mark_differences(struct side a, struct side b)
{
    for (; a.count && b.count && slice_equal(*a.lines, *b.lines); a.count--, b.count--) {
        a.lines++, a.differs++;
        b.lines++, b.differs++;
    }
    while (a.count && b.count && slice_equal(a.lines[a.count - 1], b.lines[b.count - 1]))
        a.count--, b.count--;
    if (!a.count || !b.count || !mark_shortest(a, b)) {
        memset(a.differs, true, (size_t)a.count);
        memset(b.differs, true, (size_t)b.count);
    }
}

static void put_line(struct buf *out, char sign, struct slice line)
{
    buf_putc(out, sign);
    buf_append(out, line);
    if (!slice_ends_with(line, "\n"))
        buf_puts(out, "\n\\ No newline at end of file\n");
}

struct place {
    long x, y;
};

static void put_hunk(const struct side *a, const struct side *b, struct place at, struct place end,
                     struct buf *out)
{
    buf_printf(out, "@@ -%ld,%ld +%ld,%ld @@\n", at.x + (end.x > at.x), end.x - at.x,
               at.y + (end.y > at.y), end.y - at.y);
    while (at.x < end.x || at.y < end.y) {
        if (a->differs[at.x]) {
            put_line(out, '-', a->lines[at.x++]);
        } else if (b->differs[at.y]) {
            put_line(out, '+', b->lines[at.y++]);
        } else {
            put_line(out, ' ', a->lines[at.x++]);
            at.y++;
        }
    }
}

/* Moves on over the lines that both have, and returns how many there were. */
static long pass_common(const struct side *a, const struct side *b, struct place *at)
{
    long start = at->x;

    while (at->x < a->count && !a->differs[at->x] && !b->differs[at->y])
        at->x++, at->y++;
    return at->x - start;
}

void text_diff(struct slice before, struct slice after, struct buf *out)
{
    CLEANUP(side_release) struct side a = split_lines(before), b = split_lines(after);
    struct place at = {0, 0};

    mark_differences(a, b);
    for (long common = pass_common(&a, &b, &at); at.x < a.count || at.y < b.count;) {
        long context = MIN(common, CONTEXT_LINES);
        struct place start = {at.x - context, at.y - context};

        do {
            while (a.differs[at.x])
                at.x++;
            while (b.differs[at.y])
                at.y++;
            common = pass_common(&a, &b, &at);
        } while (common <= 2 * CONTEXT_LINES && (at.x < a.count || at.y < b.count));

        long beyond = common - MIN(common, CONTEXT_LINES);
        put_hunk(&a, &b, start, (struct place){at.x - beyond, at.y - beyond}, out);
    }
}

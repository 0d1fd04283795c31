#include "lib/mcp/content.h"

int content_replace(struct buf *result, struct slice blocks, struct slice text)
{
    struct slice whole = buf_slice(result), old = json_member(whole, "content"), first;
    size_t start = (size_t)(old.data - whole.data);
    AUTO_BUF struct buf edited = BUF_LIMITED(result->max);

    buf_append(&edited, slice_head(whole, start));
    buf_append(&edited, slice_head(blocks, blocks.len - 1));
    if (text.data) {
        buf_printf(&edited,
                   "%s{\"type\":\"text\",\"text\":", json_next(&blocks, NULL, &first) ? "," : "");
        json_quote(&edited, text);
        buf_putc(&edited, '}');
    }
    buf_putc(&edited, ']');
    int r = buf_append(&edited, slice_skip(whole, start + old.len));
    if (r == 0) {
        buf_free(result);
        *result = TAKE_VALUE(edited, (struct buf){0});
    }
    return r;
}

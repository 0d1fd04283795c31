#include "lib/cli/table.h"

#include "lib/base/utf8.h"

#include <assert.h>

#define COLUMNS_MAX 16
#define GAP 2

/* Appends a cell, the heading if `row` is NULL, and returns its width in characters. */
static size_t append_cell(struct buf *out, const cJSON *row, const struct table_column *column)
{
    const cJSON *value = json_get(row, column->key);
    size_t start = out->len, width = 0;

    if (!row)
        buf_puts(out, column->heading);
    else if (!value || cJSON_IsNull(value))
        buf_puts(out, "-");
    else if (json_as_bytes(out, value) == -EINVAL)
        json_print(out, value);
    if (out->len > start)
        utf8_mask_controls(out->data + start, out->len - start, "");
    for (size_t i = start; i < out->len; i++)
        width += (out->data[i] & 0xc0) != 0x80;
    return width;
}

/* Widens `widths` where the row needs it. */
static void append_row(struct buf *out, const cJSON *row, const struct table_column *columns,
                       size_t widths[COLUMNS_MAX])
{
    for (size_t i = 0; columns[i].key; i++) {
        size_t width = append_cell(out, row, &columns[i]);

        assert(i < COLUMNS_MAX);
        widths[i] = MAX(widths[i], width);
        if (columns[i + 1].key)
            buf_printf(out, "%*s", (int)(widths[i] - width + GAP), "");
    }
    buf_putc(out, '\n');
}

int table_print(const cJSON *rows, const struct table_column *columns, struct error *err)
{
    AUTO_BUF struct buf out = {0};
    size_t widths[COLUMNS_MAX] = {0};
    const cJSON *row;

    /* The first pass only finds the widths. */
    for (int pass = 0; pass < 2; pass++) {
        buf_clear(&out);
        append_row(&out, NULL, columns, widths);
        cJSON_ArrayForEach(row, rows)
            append_row(&out, row, columns, widths);
    }
    return buf_check(&out, "the table", err) ?: cli_print(buf_slice(&out), err);
}

int table_print_or_json(const struct cli *cli, const cJSON *rows,
                        const struct table_column *columns, struct error *err)
{
    return cli_option(cli, "json") ? cli_print_json(rows, err) : table_print(rows, columns, err);
}

#include "controller/client/shell_word.h"

#include "lib/base/buf.h"

#define PLAIN LETTERS_AND_DIGITS "-_./:=,+@"

char *shell_word(const char *text)
{
    AUTO_BUF struct buf word = {0};

    if (*text && *text != '=' && !text[strspn(text, PLAIN)]) /* zsh expands a leading "=" */
        return xstrdup(text);

    /* Fish gives a backslash a meaning between single quotes, so those go outside too. */
    for (const char *c = text; *c; c++)
        buf_printf(&word, strchr("'\\", *c) ? "'\\%c'" : "%c", *c);
    return xasprintf("'%s'", buf_string(&word));
}

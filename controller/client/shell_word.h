/* Commands that are printed for a person to run. The controller itself runs no shell. */
#pragma once

/* `text` as one word, in quoting that sh, bash, zsh and fish read alike. The caller frees it. */
char *shell_word(const char *text);

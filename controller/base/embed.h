/* Files that the build puts into the program. The Makefile says which object needs which. */
#pragma once

/* Defines `name` as the text of a file, with a NUL after it. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char(name)[] __attribute__((visibility("hidden")))

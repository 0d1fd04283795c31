/*
 * `berth sign-in`: the code by which the owner proves on the consent page who they are. There is
 * one at a time, in memory. It ends when it is used, or after some minutes. Wrong guesses do not
 * end it, since any stranger can make them.
 *
 * Guesses at its last twelve digits are limited. The first four only say which guesses are meant
 * for this code, so that a stranger's do not use up the owner's. Every failure gets the same
 * answer, so those four cannot be found by themselves.
 */
#pragma once

#include "controller/base/feature.h"

#define SIGN_IN_DIGITS 16

extern const struct tool admin_sign_in_tool;
extern const struct cli_verb sign_in_verb;

/* Spends the code, if that is what was typed, and within the limit. */
bool sign_in_spend(const char *typed);

/* Reads a code as people type it: in either case, with dashes or spaces, and with O for 0. */
bool sign_in_read_code(const char *typed, char digits[SIGN_IN_DIGITS + 1]);

/*
 * Finds an iptables that works with the host's kernel, which may have nftables, the legacy tables,
 * both or neither, and may differ from one boot to the next.
 */
#pragma once

#include "lib/base/error.h"

/* Puts it first on this process's PATH. It runs programs and waits for them: for a child only. */
int iptables_choose(struct error *err);

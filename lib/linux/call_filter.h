/* What Berth's seccomp filters have in common. An int is 0 or a negative errno. */
#pragma once

#include "lib/base/util.h"

#include <seccomp.h>

DEFINE_AUTO(scmp_filter_ctx, seccomp_release)

/* One that allows every native call, or NULL if the kernel has no filters. */
scmp_filter_ctx call_filter_new(void);

/* The other kinds of program that a kernel runs. Only later rules hold for them. */
int call_filter_add_architectures(scmp_filter_ctx filter);

/* For 32-bit x86, whose socketcall hides the family, this becomes a rule against every socket. */
int call_filter_deny_vsock(scmp_filter_ctx filter);

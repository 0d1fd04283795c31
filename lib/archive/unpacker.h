/* The receiving side of a transfer, on its thread: reads a tar archive from a pipe. */
#pragma once

#include "lib/archive/transfer.h"
#include "lib/io/thread_pipe.h"

int unpacker_run(const struct transfer_target *target, struct thread_pipe *pipe,
                 struct transfer_report *report, struct error *err);

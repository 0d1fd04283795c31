/* The versions that one part of Berth reports to another. */
#pragma once

#define BERTH_VERSION "0.1.0"

/* Raised when the agent gains a method that a controller must know about before it asks. */
#define AGENT_PROTOCOL_VERSION 1

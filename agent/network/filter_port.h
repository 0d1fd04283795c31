/* Where the agent and the name filter find each other (lib/protocol/name_filter.h). */
#pragma once

/* A socket of this type on FILTER_AGENT_PORT, or a negative errno. */
int filter_port_bind(int type);

/* A connection to the filter, or a negative errno. */
int filter_port_connect(void);

/* The filter as a name server: which name has which stand-in address, and which get none. */
#pragma once

#include "lib/dns/relay.h"
#include "lib/linux/ip_range.h"

/* Reads the resolver's search list. */
void stand_ins_prepare(void);

dns_judge stand_ins_judge;

/* The name that was given this address, or NULL. Valid until the next wait. */
const char *stand_ins_name(const struct ip_range *address);

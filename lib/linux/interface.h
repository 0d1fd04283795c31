/* Network interfaces of this namespace. The functions that add only gather a netlink request. */
#pragma once

#include "lib/base/util.h"

/* 0 if it cannot be told. */
unsigned interface_mtu(const char *name);

void interface_add_up(unsigned index);

/* ADDRESS or ADDRESS/BITS. False, with nothing gathered, if it is neither. */
bool interface_add_address(unsigned index, const char *address);
bool interface_add_default_route(const char *gateway);

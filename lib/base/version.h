/* The release that this is. */
#pragma once

#define BERTH_VERSION "0.2.0"

/* The proxy settings in Docker's config.json, and the environment variables that they stand for. */
#pragma once

#define PROXY_SETTINGS 5
#define PROXY_EXEMPTIONS (PROXY_SETTINGS - 1) /* the last lists the hosts that need no proxy */

struct proxy_setting {
    const char *key, *upper_case, *lower_case;
};

extern const struct proxy_setting proxy_settings[PROXY_SETTINGS];

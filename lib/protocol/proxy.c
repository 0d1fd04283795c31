#include "lib/protocol/proxy.h"

const struct proxy_setting proxy_settings[PROXY_SETTINGS] = {
    {"httpProxy", "HTTP_PROXY", "http_proxy"}, {"httpsProxy", "HTTPS_PROXY", "https_proxy"},
    {"ftpProxy", "FTP_PROXY", "ftp_proxy"},    {"allProxy", "ALL_PROXY", "all_proxy"},
    {"noProxy", "NO_PROXY", "no_proxy"},
};

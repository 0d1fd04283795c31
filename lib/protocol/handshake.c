#include "lib/protocol/handshake.h"

#include "lib/base/version.h"

void handshake_describe(cJSON *hello)
{
    json_set_int(hello, "protocol", PROTOCOL_VERSION);
    json_set_int(hello, "oldestProtocol", PROTOCOL_VERSION_OLDEST);
    json_set_string(hello, "version", BERTH_VERSION);
}

int handshake_check(const cJSON *hello, enum handshake_peer peer, int *version, struct error *err)
{
    int64_t latest = json_get_int(hello, "protocol", 0);
    int64_t shared = MIN(latest, PROTOCOL_VERSION);

    if (shared >= MAX(json_get_int(hello, "oldestProtocol", 0), PROTOCOL_VERSION_OLDEST)) {
        *version = (int)shared;
        return 0;
    }
    bool agent_is_older = (latest < PROTOCOL_VERSION) == (peer == HANDSHAKE_AGENT);
    return error_set(err, EPROTONOSUPPORT,
                     "the agent and the controller share no protocol version (%lld and %d); %s",
                     (long long)latest, PROTOCOL_VERSION,
                     agent_is_older ? "run `berth setup`, then `berth workspace upgrade --force`"
                                    : "upgrade the controller");
}

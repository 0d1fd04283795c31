#include "init/outer/network.h"

int network_connect(UNUSED pid_t inside, UNUSED struct error *err)
{
    return 0;
}

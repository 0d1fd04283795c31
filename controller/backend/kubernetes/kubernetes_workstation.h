/* A workstation's pod, for each profile. kubernetes_fence.h adds its fence. */
#pragma once

#include "controller/base/record.h"

/* For the caller to free. */
cJSON *kubernetes_workstation_pod(const struct record *record);

/* Takes every power from a container, and returns its securityContext. */
cJSON *kubernetes_workstation_restrict(cJSON *container);

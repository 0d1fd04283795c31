/* Whether the cluster has been set up for Berth. These need only the settings. */
#pragma once

#include "lib/base/buf.h"

/* That the NetworkPolicy which closes every workstation is there, and does close them. */
int kubernetes_check_isolation(struct error *err);

/* That, and each permission. Appends to `where` which cluster and namespace it is. */
int kubernetes_check(struct buf *where, struct error *err);

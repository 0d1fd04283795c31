/* The Kubernetes back end's checks, which need only the settings; its storage and its servers. */
#pragma once

#include "controller/backend/backend.h"

/* That the NetworkPolicy which closes every workstation is there, and does close them. */
int kubernetes_check_isolation(struct error *err);

/* That, and each permission. Appends to `where` which cluster and namespace it is. */
int kubernetes_check(struct buf *where, struct error *err);

/* These are as in struct backend. */
int kubernetes_storage_find(const struct record *record, struct buf *missing, struct error *err);
int kubernetes_storage_make(const struct record *record, struct error *err);
int kubernetes_storage_chown(const struct record *record, struct error *err);
int kubernetes_storage_erase(const struct record *record, struct error *err);
int kubernetes_server_start(const struct image_server *server, struct stream **stream,
                            struct error *err);

/* The Kubernetes back end's checks, which need only the settings; and what its other files do. */
#pragma once

#include "controller/backend/backend.h"

/* That the NetworkPolicy which closes every workstation is there, and does close them. */
int kubernetes_check_isolation(struct error *err);

/* That the one is there which leaves it to the fence what a pod may reach. */
int kubernetes_check_opening(struct error *err);

/* Those, and each permission. Appends to `where` which cluster and namespace it is. */
int kubernetes_check(struct buf *where, struct error *err);

/* These are as in struct backend. */
int kubernetes_storage_find(const struct record *record, struct buf *missing, struct error *err);
int kubernetes_storage_make(const struct record *record, struct error *err);
int kubernetes_storage_chown(const struct record *record, struct error *err);
int kubernetes_storage_erase(const struct record *record, struct error *err);
int kubernetes_storage_erase_system(const struct record *record, const char *name,
                                    struct error *err);
int kubernetes_copier_start(const char *id, const struct record *from, const struct record *to,
                            struct stream **stream, struct error *err);
int kubernetes_connect(const struct record *record, struct stream **stream, struct error *err);
int kubernetes_set_fence(const struct record *record, struct error *err);
int kubernetes_take_network_log(const struct record *record, struct buf *report, struct error *err);
void kubernetes_explain(const struct record *record, struct buf *out);
int kubernetes_server_start(const struct image_server *server, struct stream **stream,
                            struct error *err);

/* Until berth-outer has made the owners layer, which for a large image takes minutes. */
int kubernetes_await_prepared(const struct record *record, const struct rpc_progress *progress,
                              struct error *err);

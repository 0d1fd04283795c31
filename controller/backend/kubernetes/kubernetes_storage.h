/* The claim that holds a workspace's three folders. These are as in struct backend. */
#pragma once

#include "controller/base/record.h"

int kubernetes_storage_find(const struct record *record, struct buf *missing, struct error *err);
int kubernetes_storage_make(const struct record *record, struct error *err);
int kubernetes_storage_chown(const struct record *record, struct error *err);
int kubernetes_storage_erase(const struct record *record, struct error *err);

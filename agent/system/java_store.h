/*
 * Java reads no PEM bundle. This writes the same certificates as a key store (JKS), which keytool
 * would take a minute for, and which must be there before any Java is.
 */
#pragma once

#include "lib/base/buf.h"

/* Appends the store, with the password that every JDK's own has. */
void java_store_make(struct buf *store, struct slice pem_bundle);

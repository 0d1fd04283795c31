/*
 * The certificate authorities that a workstation trusts besides its image's: the owner's, such as a
 * company proxy's, and while it has secrets, Berth's own. Each kind of program has its own way to
 * find them, so they go into the system's set where that can be written, and into variables.
 */
#pragma once

#include "lib/protocol/control.h"

/* It has the whole set in both forms, for a system that is read-only and for nested containers. */
#define TRUST_FOLDER CONTROL_RUN_FOLDER "/trust"
#define TRUST_BUNDLE "/ca-certificates.crt"
#define TRUST_JAVA_STORE "/cacerts"

/* Those that name a bundle, ending with NULL. */
extern const char *const authorities_variables[];

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"
#define JAVA_STORE_OPTION "-Djavax.net.ssl.trustStore="

/* Both take PEM, or NULL for none. A failure is logged: all but such HTTPS still works. */
void authorities_set_owners(const char *pem);

/* This one puts both in force. */
void authorities_trust(const char *berths_pem);

/*
 * What an agent knows of its workspace's secrets: {variables, authority}. The first has each one's
 * placeholder by its name, and the second is the certificate, in PEM, that their hosts seem to have
 * theirs from. It is a member of berth/hello, and after a change the method's params. With no
 * secret, it is absent or empty.
 */
#pragma once

#define PLACEHOLDERS_MEMBER "placeholders"
#define PLACEHOLDERS_METHOD "berth/placeholders"
#define PLACEHOLDERS_SINCE 3

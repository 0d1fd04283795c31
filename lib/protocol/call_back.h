/*
 * How an agent reaches a controller on the same kernel. Asked with a token, it connects to the
 * socket, sends the token's bytes, replies, and then serves that connection like any other.
 */
#pragma once

#define CALL_BACK_METHOD "berth/call-back"
#define CALL_BACK_FOLDER "/run/berth-host"
#define CALL_BACK_SOCKET "controller.sock"

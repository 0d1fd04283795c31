/* The MCP clients that `berth connect` knows, and the words in which each is told of a server. */
#pragma once

#include "lib/json/json.h"

/* How Berth is reached: by a command, or else by HTTP. */
struct connection {
    cJSON *argv, *env;
    const char *endpoint, *token;
};

struct connect_client {
    const char *name;

    /* NULL for one that only signs in, and for ssh. */
    void (*write)(struct buf *out, const struct connection *connection);
    const char *advice;   /* what to do with that */
    const char *variable; /* what begins a variable in its settings, where it cannot be escaped */
    const char *no_http;  /* why it cannot use --http */
    const char *runs_as;  /* if it has a shell of its own: its name for `berth run`, or "" */
    bool no_stdio;
    const char *sign_in; /* what to do with the public URL, where there is one */
};

#define CONNECT_CLIENT_NAMES                                                                       \
    "claude-code|claude-desktop|codex|cursor|vscode|gemini|chatgpt|claude-ai|ssh"

extern const struct connect_client connect_clients[]; /* ends with a zeroed entry */

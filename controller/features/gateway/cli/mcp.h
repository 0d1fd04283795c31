/* `berth mcp`, and what its verbs share. */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb mcp_verb, mcp_add_verb, mcp_auth_verb, mcp_import_verb;

#define MCP_OPTION_YES                                                                             \
    {                                                                                              \
        "yes", NULL, "register a command without asking, and ask nothing else", 'y'                \
    }
#define MCP_OPTION_DYNAMIC                                                                         \
    {                                                                                              \
        "dynamic", NULL, "let assistants, and programs in any workspace, attach it", 0             \
    }
#define MCP_OPTION_ANY_ADDRESS                                                                     \
    {                                                                                              \
        "skip-ssrf-check", NULL, "allow a private or loopback address", 0                          \
    }

/*
 * Calls one of the owner's tools, or a berth/ method, and takes `arguments`. Those are built as in
 * MCP_NAMED("acme", {"dynamic", json_bool(true)}). `result` may be NULL.
 */
int mcp_call(const struct cli *cli, const char *what, cJSON *arguments, cJSON **result,
             struct error *err);
#define MCP_NAMED(name, ...) JSON_OF({"name", json_string(name)}, ##__VA_ARGS__)

/* A server on its way to being registered. */
struct mcp_draft {
    cJSON *spec, *values; /* see gateway/spec.h */
    cJSON *questions;     /* from a server.json: {description, secret} by placeholder */
    const char *folder;   /* where its relative paths begin, if not here */
    bool read_shell;      /* a file has asked for some of the owner's variables */
};

struct mcp_draft mcp_draft_new(void);
void mcp_draft_free(struct mcp_draft *draft);
#define AUTO_DRAFT CLEANUP(mcp_draft_free)

/* The object or array of that name in a spec, which is added if it is missing. */
cJSON *mcp_spec_map(cJSON *spec, const char *key);
cJSON *mcp_spec_arguments(cJSON *spec);

/* For the caller to free. */
char *mcp_absolute_path(const char *folder, const char *path);

/* Takes the values out of its spec, resolves its command, has the owner confirm, and registers. */
int mcp_register(const struct cli *cli, const char *name, const struct mcp_draft *draft,
                 cJSON **server, struct error *err);

/* Whether there is a terminal, and no --yes. */
bool mcp_may_ask(const struct cli *cli);

/* Asks whether assistants may attach a server, if it may and the answer matters. */
int mcp_offer_dynamic(const struct cli *cli, const char *name, struct error *err);

/* Takes the owner through OAuth; with `if_needed`, only if the server asks for it. */
int mcp_authorize(const struct cli *cli, const cJSON *server, bool if_needed, struct error *err);

/* Fills a draft from the OCI package of a server.json, given by its URL or its path. */
int mcp_read_manifest(const char *source, bool any_address, const struct mcp_draft *draft,
                      struct error *err);

/* Settles the questions whose placeholders are still in use. */
int mcp_ask_questions(const struct cli *cli, const struct mcp_draft *draft, struct error *err);

/*
 * An engine, an agent and one feature, for the tests of the life cycle. They take the place of the
 * real ones at link time, write down what they are asked to do, and fail where the script says.
 */
#pragma once

#include "controller/workspace/workspace.h"

#define GENERATIONS 4

enum presence {
    ABSENT,
    CREATED,
    STARTED
};

extern struct fake_engine {
    enum presence runtimes[GENERATIONS];
    bool has_files;
    cJSON *systems, *pins; /* sets of names */
    bool ran_unrecorded;
} engine;

extern struct fake_script {
    struct buf calls;
    const char *failing_call; /* the first call of this name fails */
    int failing_step;         /* or else the one with this number, from 1 */
    int steps;
} script;

extern struct fiber_group fake_agents;

/* As for net_serve. */
void fake_serve_agent(struct stream *transport, void *unused);

/* As the record's system, as one that is being tried, or as an old one. */
bool names_system(const struct record *record, const char *name);

#include "controller/features/network/packages.h"

#include "controller/base/database.h"
#include "controller/base/settings.h"
#include "controller/features/network/traffic.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"
#include "lib/dns/name.h"

#define LEARNER_NAME "packages+learner"
#define LEARNER_GRANT "learner" /* no client has it, so none can run anything there */
#define HOSTS_MAX 100
#define RETRY_MS ((int64_t)5 * 60 * 1000)
#define WAIT_SECONDS 120
#define AGENT_GRACE_MS 30000

/* A manager that is missing, or fails, does not hinder the others. */
static const char script[] =
    "try() { command -v \"$1\" >/dev/null && cd \"$(mktemp -d)\" && timeout -k 5 90 bash -c "
    "\"$2\"; }\n"
    "exec </dev/null >/dev/null 2>&1\n"
    "try apt-get 'mkdir -p lists/partial; set -- -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
    "  -o Acquire::Languages=none -o Acquire::Retries=0; apt-get \"$@\" update;"
    "  apt-get \"$@\" download hostname' &\n"
    "try pip 'pip download --no-deps --retries 0 --disable-pip-version-check six' &\n"
    "try uv 'uv pip install --no-deps --target . six' &\n"
    "try npm 'npm pack --fetch-retries 0 ms' &\n"
    "try yarn 'echo {} >package.json; yarn add --ignore-scripts ms' &\n"
    "try gem 'gem fetch rake' &\n"
    "try cargo 'cargo init --name try --vcs none && cargo add itoa && cargo fetch' &\n"
    "try go 'go mod init try && go get rsc.io/quote' &\n"
    "try mvn 'mvn --batch-mode dependency:get -Dartifact=junit:junit:4.13.2' &\n"
    "for each in micromamba conda; do\n"
    "  try $each \"$each create --yes --no-deps --prefix ./env tzdata\" &\n"
    "done\n"
    "wait";

static struct fiber_lock learning;
static int64_t retry_at;

bool packages_is_learner(const struct record *record)
{
    return record->kind == KIND_SANDBOX && streq(record->name, LEARNER_NAME);
}

int packages_list(cJSON *targets, struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"image", json_string(settings.image)}), *rows = NULL;
    const cJSON *row;

    int r = database_query("SELECT target FROM network_packages WHERE image = :image ORDER BY 1",
                           params, &rows, err);
    cJSON_ArrayForEach(row, rows)
        json_append_string(targets, json_get_string(row, "target"));
    return r;
}

bool packages_are_due(void)
{
    AUTO_JSON cJSON *known = cJSON_CreateArray();

    return now_ms() >= retry_at && packages_list(known, IGNORE_ERROR) == 0 && !known->child;
}

static void remove_learner(struct workspace *learner)
{
    struct error err;
    SCOPED_SHIELD();

    if (learner->listed && workspace_destroy(learner, &err) < 0)
        log_line("cannot remove %s: %s", learner->record.name, err.message);
    workspace_unref(learner);
}
DEFINE_AUTO(struct workspace *, remove_learner)

static int fetch_packages(struct workspace *learner, struct error *err)
{
    AUTO_JSON cJSON *arguments =
        JSON_OF({"command", json_string(script)}, {"wait_seconds", json_int(WAIT_SECONDS)});
    SCOPED_TIMEOUT(WAIT_SECONDS * 1000 + AGENT_GRACE_MS);

    return link_call_tool(learner, "workspace_exec", arguments, NULL, NULL, err);
}

static int watch_managers(cJSON **counts, struct error *err)
{
    AUTO_RECORD struct record record = workspace_default_record(LEARNER_NAME);

    record.profile = PROFILE_HARDENED;
    record.kind = KIND_SANDBOX;
    record.network = NETWORK_ALLOWLIST;
    record.leased = true;
    slice_copy(slice_of(LEARNER_GRANT), record.grant, sizeof(record.grant));
    AUTO_STREAM struct stream *lease = NULL;
    AUTO(remove_learner) struct workspace *learner = workspace_add(&record);

    int r = workspace_wake(learner, NULL, err)
                ?: link_open_stream(learner, "berth/lease", NULL, &lease, NULL, err);
    return r ?: fetch_packages(learner, err) ?: traffic_take(&learner->record, counts, err);
}

/* A source that did not answer, or whose address is closed, is a source all the same. */
static cJSON *targets_of(const cJSON *counts, bool *any_reached)
{
    cJSON *targets = cJSON_CreateArray();
    char name[DNS_NAME_SIZE];
    const cJSON *count;

    cJSON_ArrayForEach(count, counts) {
        int64_t port = json_get_int(count, "port", 0);

        if (!port || cJSON_GetArraySize(targets) == HOSTS_MAX ||
            !dns_name_parse(slice_of(json_get_string(count, "host")), name))
            continue;
        json_append_string(targets, name);
        *any_reached |= streq(json_get_string(count, "outcome"), "reached");
    }
    return targets;
}

static int learn(struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"image", json_string(settings.image)}), *counts = NULL;
    bool any_reached = false;

    int r = streq(settings.network, "none") ? error_set(err, EPERM, "BERTH_NETWORK is none")
                                            : watch_managers(&counts, err);
    if (r < 0)
        return r;
    json_set(params, "targets", targets_of(counts, &any_reached));
    if (!any_reached)
        return error_set(err, ENOENT,
                         "no package manager in %s reached its source; see to the network, put a "
                         "local mirror's address in BERTH_ALLOW, and run `berth network learn`",
                         settings.image);
    return database_query("DELETE FROM network_packages WHERE image = :image;"
                          "INSERT OR IGNORE INTO network_packages"
                          "  SELECT :image, value FROM json_each(:targets)",
                          params, NULL, err);
}

int packages_learn(bool anew, struct error *err)
{
    int r = fiber_lock(&learning);
    if (r < 0)
        return error_sys(err, r, "cannot learn where packages come from");
    r = anew || packages_are_due() ? learn(err) : 0;
    if (r < 0)
        retry_at = now_ms() + RETRY_MS;
    fiber_unlock(&learning);
    return r < 0 ? error_wrap(err, r, "cannot learn where packages come from") : 0;
}

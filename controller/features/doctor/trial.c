/* What only a real workstation can show. It has the storage and the limits of any other. */
#include "controller/workspace/trial.h"
#include "controller/base/settings.h"
#include "controller/features/doctor/doctor.h"
#include "controller/workspace/boundary.h"
#include "controller/workspace/status.h"
#include "lib/base/version.h"
#include "lib/linux/ip_range.h"

#include <linux/capability.h>

#define COMMAND_SECONDS 90
#define COMMAND_GRACE_MS 15000
#define ANSWER_MAX 1024
#define EXIT_NO_SUCH_COMMAND 127

#define FIX_PRIVILEGES                                                                             \
    "allow privileged containers on the engine, or set BERTH_PROFILE=hardened, which has no root " \
    "and no Docker"

/* If a hardened one starts where this did not, privilege is what the engine refuses. */
static void explain_failure(cJSON *findings, int r, const struct error *why)
{
    AUTO_WORKSPACE struct workspace *hardened = NULL;

    if (r == -ENOBOUNDARY)
        found_error(findings, "boundary", "choose another profile", why);
    else if (!streq(settings.profile, "hardened") &&
             trial_start("hardened", NULL, &hardened, &(struct error){""}) == 0)
        found_failure(findings, "privileges", FIX_PRIVILEGES, "only a hardened one starts: %s",
                      why->message);
    else
        found_failure(findings, "workstation",
                      "mend what that names; the engine's own log may say more", "%s",
                      why->message);
    found_skipped(findings, "a workstation");
}

static int execute(struct workspace *trial, const char *command, cJSON **run, struct error *err)
{
    AUTO_JSON cJSON *arguments = cJSON_CreateObject();
    SCOPED_TIMEOUT(COMMAND_SECONDS * 1000 + COMMAND_GRACE_MS);

    json_set_string(arguments, "command", command);
    json_set_int(arguments, "wait_seconds", COMMAND_SECONDS);
    return link_call_tool(trial, "workspace_exec", arguments, NULL, run, err);
}

/* The trimmed output of a command that must succeed. */
static int ask(struct workspace *trial, const char *command, char answer[ANSWER_MAX],
               struct error *err)
{
    AUTO_JSON cJSON *run = NULL;

    int r = execute(trial, command, &run, err);
    if (r < 0)
        return r;

    bool failed = json_get_int(run, "exitCode", -1) != 0;
    struct slice text = slice_trim(slice_of(json_get_string(run, failed ? "stderr" : "stdout")));
    slice_copy(slice_head(text, ANSWER_MAX - 1), answer, ANSWER_MAX);
    return failed ? error_set(err, EIO, "%s", *answer ? answer : "the command did not succeed") : 0;
}

static void check_files(cJSON *findings, struct workspace *trial, int64_t start_ms)
{
    char answer[ANSWER_MAX];
    struct error err;

    if (ask(trial, "for f in /workspace/f /home/agent/f; do echo >$f && rm $f || exit; done",
            answer, &err) < 0)
        found_failure(findings, "workstation",
                      "set BERTH_STORAGE=volume, or move BERTH_DATA_DIR to a local disk",
                      "it cannot write to its folders: %s", err.message);
    else
        found_ok(findings, "workstation", "a new one started in %lld ms, with %s storage",
                 (long long)start_ms, storage_names[trial->record.storage]);
}

static void check_version(cJSON *findings, const cJSON *account)
{
    const char *version = json_get_string(account, "agentVersion") ?: "unknown";

    if (streq(version, BERTH_VERSION))
        found_ok(findings, "image version", "%s", version);
    else
        found_warning(
            findings, "image version", "run `berth setup`, then `berth workspace upgrade`",
            "its agent is %.*s, and the controller " BERTH_VERSION, SLICE_ARG(slice_of(version)));
}

static void check_disk(cJSON *findings, struct workspace *trial, const cJSON *account)
{
    int64_t files = json_get_int(json_get(account, "disk"), "freeBytes", 0), system = INT64_MAX;
    char answer[ANSWER_MAX];

    /* An image with no stat(1) is judged by /workspace alone. */
    if (ask(trial, "echo $(($(stat -f -c '%a * %S' /)))", answer, &(struct error){""}) == 0)
        slice_to_int(slice_of(answer), 1, INT64_MAX, &system);
    found_free_space(findings, "inner disk",
                     "make room with `berth workspace prune` and `docker image prune`, or enlarge "
                     "the engine's disk",
                     system < files ? "a workstation's system" : "/workspace", MIN(files, system));
}

/* The kernel's own word on who root is, beside the engine's. */
static void check_boundary(cJSON *findings, struct workspace *trial)
{
    struct runtime in_force = boundary_in_force(trial);
    AUTO_FREE char *boundary = boundary_describe(&trial->record, &in_force);
    char answer[ANSWER_MAX];
    struct error err;

    if (record_has_outer(&trial->record) &&
        ask(trial, "read -r inside outside count </proc/self/uid_map && [ $outside != 0 ]", answer,
            &err) < 0)
        found_failure(findings, "boundary", "run `berth setup`, or set BERTH_PROFILE=hardened",
                      "root inside is not shown to be another user outside: %s", err.message);
    else
        found_ok(findings, "boundary", "%s", boundary);
}

static int find_address(struct workspace *neighbour, char text[IP_RANGE_TEXT_SIZE],
                        struct error *err)
{
    char answer[ANSWER_MAX] = "";
    struct ip_range address;
    struct slice line;

    int r = ask(neighbour, BUNDLE_AGENT " addresses", answer, err);
    for (struct slice rest = slice_of(answer); r == 0 && slice_split(&rest, '\n', &line);)
        if (ip_range_parse(line, &address) &&
            !ip_range_is_in(&address, "127.0.0.0/8,::1,fe80::/10")) {
            ip_range_format(&address, text);
            return 0;
        }
    return r ?: error_set(err, ENOENT, "a second workstation has no address");
}

/*
 * Returns whether the fence itself refused, which the kernel tells the agent. The connection is to
 * a second trial, so that it reaches nobody else even if there is no fence.
 */
static int try_fence(struct workspace *trial, char address[IP_RANGE_TEXT_SIZE], struct error *err)
{
    AUTO_WORKSPACE struct workspace *neighbour = NULL;
    AUTO_JSON cJSON *run = NULL;

    int r = trial_start_neighbour(&neighbour, err) ?: find_address(neighbour, address, err);
    if (r < 0)
        return r;

    AUTO_FREE char *command = xasprintf("timeout 3 bash -c ': >/dev/tcp/%s/9'", address);
    if ((r = execute(trial, command, &run, err)) < 0)
        return r;
    if (json_get_int(run, "exitCode", -1) == EXIT_NO_SUCH_COMMAND)
        return error_set(err, ENOPKG, "the image lacks bash or timeout");
    return json_get(run, "refused") != NULL;
}

static bool is_set(const char *name)
{
    FOR_EACH_SETTING(setting)
        if (streq(setting->name, name))
            return settings_value(setting);
    return false;
}

static void check_fence(cJSON *findings, struct workspace *trial)
{
    char address[IP_RANGE_TEXT_SIZE];
    struct error err;

    if (trial->record.network == NETWORK_NONE || boundary_in_force(trial).unfenced) {
        found_ok(findings, "fence", "there is none, %s",
                 trial->record.network == NETWORK_NONE ? "and no network"
                                                       : "which BERTH_FENCE=false accepts");
        return;
    }
    int refused = try_fence(trial, address, &err);
    if (refused > 0)
        found_ok(findings, "fence", "it refused a connection to another workstation");
    else if (refused < 0)
        found_warning(findings, "fence", "mend what that names", "it was not tried: %s",
                      err.message);
    else if (is_set("BERTH_ALLOW"))
        found_warning(findings, "fence",
                      "take that address out of BERTH_ALLOW, unless you meant it",
                      "it did not refuse a connection to another workstation, at %s", address);
    else
        found_failure(findings, "fence",
                      "run `berth setup`; until it holds, set BERTH_NETWORK=none",
                      "it did not refuse a connection to another workstation, at %s", address);
}

static bool check_privileges(cJSON *findings, struct workspace *trial)
{
    char answer[ANSWER_MAX];

    int r = ask(trial, "while read -r k v; do [ $k != CapEff: ] || echo $v; done </proc/$$/status",
                answer, &(struct error){""});
    bool has_them = r == 0 && strtoull(answer, NULL, 16) & (1ULL << CAP_SYS_ADMIN);
    if (has_them)
        found_ok(findings, "privileges", "the engine starts privileged containers");
    else
        found_failure(findings, "privileges", FIX_PRIVILEGES,
                      "the engine started the container, but without CAP_SYS_ADMIN");
    return has_them;
}

static void check_init(cJSON *findings, const struct record *record, const cJSON *account)
{
    static const struct {
        const char *part, *check, *well, *fix;
    } parts[] = {
        {"cgroups", "inner cgroups", "each job gets its own, and the agent keeps a reserve",
         "give the engine's containers writable cgroups with the memory and pids controllers; "
         "until then a job that takes all memory can take the agent with it"},
        {"guard", "guard",
         "the host's modules, clock, swap and disks are out of reach of accidents",
         "take BERTH_GUARD out of the image, or use a runtime that allows seccomp and mounts"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const char *reason = NULL;
        const cJSON *entry;

        if (streq(parts[i].part, "guard") && record_has_outer(record))
            continue; /* the boundary takes its place */
        cJSON_ArrayForEach(entry, json_get(account, "degraded"))
            if (streq(json_get_string(entry, "part"), parts[i].part))
                reason = json_get_string(entry, "reason") ?: "unknown";
        if (reason)
            found_warning(findings, parts[i].check, parts[i].fix, "%.*s",
                          SLICE_ARG(slice_of(reason)));
        else
            found_ok(findings, parts[i].check, "%s", parts[i].well);
    }
}

static void check_docker(cJSON *findings, struct workspace *trial, const cJSON *account)
{
    const cJSON *docker = json_get(account, "docker");
    char driver[ANSWER_MAX];
    struct error err;

    if (streq(json_get_string(docker, "state"), "absent")) {
        found_warning(findings, "inner docker", "unset BERTH_IMAGE, if you want Docker inside",
                      "%s has no dockerd", settings.image);
    } else if (ask(trial, "docker version >/dev/null && docker info --format '{{.Driver}}'", driver,
                   &err) == 0) {
        found_ok(findings, "inner docker", "starts, with the storage driver %s", driver);
    } else {
        found_failure(findings, "inner docker",
                      strstr(err.message, "iptables")
                          ? "on the engine's machine, run `sudo modprobe -a nf_tables nft_compat "
                            "nft_chain_nat`, and see that the image has iptables"
                          : "overlay2 needs ext4 or xfs: set BERTH_STORAGE=volume, or "
                            "INNER_DOCKER_STORAGE_DRIVER=vfs, which works anywhere but is slow",
                      "%s", err.message);
    }
}

static void examine(cJSON *findings, struct mcp_request *request)
{
    AUTO_WORKSPACE struct workspace *trial = NULL;
    AUTO_JSON cJSON *account = NULL;
    int64_t began = now_ms();
    struct error err;

    mcp_progress(request, "Trying a workstation");
    int r = trial_start(settings.profile, request, &trial, &err);
    if (r != 0) {
        explain_failure(findings, r, &err);
        return;
    }
    check_files(findings, trial, now_ms() - began);
    {
        SCOPED_TIMEOUT(COMMAND_GRACE_MS);
        /* Without an account, the checks below say what they lack. */
        status_ask(trial, STATUS_BRIEF, &account, &err);
    }
    check_version(findings, account);
    check_disk(findings, trial, account);
    check_boundary(findings, trial);
    check_fence(findings, trial);
    if (trial->record.profile == PROFILE_HARDENED) {
        found_ok(findings, "privileges", "the hardened profile needs none");
    } else if (check_privileges(findings, trial)) {
        check_init(findings, &trial->record, account);
        check_docker(findings, trial, account);
    } else {
        found_skipped(findings, "privileges");
    }
}

void doctor_check_trial(cJSON *findings, struct mcp_request *request)
{
    struct error err;

    int r = trial_begin(&err);
    if (r == 0) {
        examine(findings, request);
        r = trial_end(&err);
    }
    if (r < 0)
        found_failure(findings, "clean-up", "run `berth doctor` again once that is mended", "%s",
                      err.message);
}

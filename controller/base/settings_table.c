/* The core's settings. The reference page is generated from these and the features'. */
#include "controller/base/feature.h"
#include "controller/base/record.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"

static int check_public_url(const char *text, struct error *err)
{
    AUTO_URL struct url url = {0};

    int r = url_parse(text, &url, err);
    if (r == 0 && url.in_the_clear)
        return error_set(err, EINVAL, "it must begin with https://, since tokens are sent to it");
    if (r == 0 && (url.query || (*url.path && !streq(url.path, "/mcp"))))
        return error_set(err, EINVAL, "Berth needs a host name to itself; write only %s",
                         url.origin);
    return r;
}

/* clang-format off */
static const struct setting core_settings[] = {
    /* First, since the default env file lies in it. */
    {"BERTH_DATA_DIR", SETTING_PATH, &settings.data_dir, "~/.local/share/berth",
     "the folder for records and workspaces", .option = "data-dir", .alias = "MCP_DATA_DIR"},
    {"HOST_DATA_DIR", SETTING_PATH, &settings.host_data_dir,
     .help = "the data folder as the engine sees it, if that differs"},
    {"BERTH_OUTPUT_DIR", SETTING_PATH, &settings.output_dir, "~/Berth/output",
     .help = "where exported files go"},
    {"BERTH_INPUT_DIR", SETTING_PATH, &settings.input_dir, "~/Berth/input",
     .help = "the only folder from which an assistant may import"},
    {"HOST_OUTPUT_DIR", SETTING_TEXT, &settings.host_output_dir,
     .help = "the output folder as the owner sees it, if the controller runs in a container"},
    {"HOST_INPUT_DIR", SETTING_TEXT, &settings.host_input_dir,
     .help = "the input folder as the owner sees it, if the controller runs in a container"},
    {"BERTH_MAX_TRANSFER", SETTING_SIZE, &settings.max_transfer, "4g",
     .help = "the most that one export, import or task may copy", .min = 1, .flags = SETTING_LIVE},

    {"BERTH_HOST", SETTING_TEXT, &settings.host, "127.0.0.1", "the address that HTTP listens on",
     .option = "listen", .alias = "CHAT2SBX_HOST", .file_alias = "BIND_HOST"},
    {"BERTH_PORT", SETTING_INT, &settings.port, "18788", "the HTTP port; 0 takes any free one",
     .option = "port", .alias = "CHAT2SBX_PORT", .file_alias = "PORT", .max = UINT16_MAX},
    {"BERTH_TOKEN", SETTING_TEXT, &settings.token,
     .help = "the master token, which opens every workspace; made on first start if unset",
     .alias = "MCP_PATH_SECRET", .flags = SETTING_SECRET},
    {"ALLOWED_HOSTS", SETTING_LIST, &settings.allowed_hosts,
     .help = "names accepted in Host and Origin, besides the loopback ones", .flags = SETTING_LIVE},
    {"BERTH_PUBLIC_URL", SETTING_TEXT, &settings.public_url,
     .help = "your tunnel or proxy, such as https://berth.example.com; with it, clients can sign in",
     .check = check_public_url, .flags = SETTING_LIVE},
    {"BERTH_TOOLS", SETTING_LIST, &settings.tools, "all", .help = "the groups of tools to offer",
     .flags = SETTING_LIVE},
    {"BERTH_PUBLISHED_ON", SETTING_TEXT, &settings.published_on,
     .help = "for a controller in a container: the address on which Docker publishes its ports"},
    {"BERTH_COMPOSE_PROJECT", SETTING_TEXT, &settings.compose_project,
     .help = "for a controller under Compose: its project, by which `berth connect` names it"},

    {"BERTH_BACKEND", SETTING_TEXT, &settings.backend, "docker", "where new workstations run",
     .choices = CHOICES("docker", "kubernetes")},
    {"DOCKER_HOST", SETTING_TEXT, &settings.docker_host,
     .help = "the engine; else Docker's current context, its usual socket, or the private engine"},
    {"BERTH_IMAGE", SETTING_TEXT, &settings.image, DEFAULT_IMAGE,
     "the image of new workstations", .alias = "SANDBOX_IMAGE",
     .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_ALLOWED_IMAGES", SETTING_LIST, &settings.allowed_images, "*",
     .help = "patterns for the other images that may be asked for", .flags = SETTING_LIVE},
    {"BERTH_PROFILE", SETTING_TEXT, &settings.profile, "workstation",
     "the profile of new workstations; `hardened` allows no other", .alias = "SANDBOX_MODE",
     .choices = bounded_profile_names, .flags = SETTING_LIVE | SETTING_AT_CREATION,
     .otherwise = "privileged is for one workspace at a time: `berth workspace set NAME --profile "
                  "privileged`"},
    {"BERTH_NETWORK", SETTING_TEXT, &settings.network, "bridge",
     "the network of new workstations, and the widest that may be asked for", .alias = "SANDBOX_NETWORK",
     .choices = network_names, .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_FENCE", SETTING_BOOL, &settings.fence, "true",
     .help = "`false` accepts having no fence where none can be set: under some runtimes, and in "
             "a namespace that forbids NET_ADMIN"},
    {"BERTH_STORAGE", SETTING_TEXT, &settings.storage,
     .help = "how new workspaces keep files; by default bind on a local Linux engine, else volume",
     .choices = CHOICES("bind", "volume")},
    {"BERTH_RUNTIME", SETTING_TEXT, &settings.runtime,
     .help = "an OCI runtime of the engine, or a runtime class, such as sysbox-runc or kata"},
    {"INNER_DOCKER_STORAGE_DRIVER", SETTING_TEXT, &settings.storage_driver, "overlay2",
     .help = "the storage driver of a new workspace's own Docker", .flags = SETTING_LIVE},
    {"BERTH_MEMORY", SETTING_SIZE, &settings.memory, "8g", "the most memory for a workstation",
     .alias = "SANDBOX_MEMORY", .min = 64 * MIB, .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_CPUS", SETTING_CPUS, &settings.millicpus, "4", "the most CPUs for a workstation",
     .alias = "SANDBOX_CPUS", .min = 10, .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_PIDS", SETTING_INT, &settings.pids, "4096", "the most processes in a workstation",
     .alias = "SANDBOX_PIDS_LIMIT", .min = 64, .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_DISK", SETTING_SIZE, &settings.disk,
     .help = "the most disk space for a workspace, with its system and Docker data; else no limit",
     .min = 16 * MIB, .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_DISK_RESERVE", SETTING_SIZE, &settings.disk_reserve,
     .help = "the space that workspaces must leave free; else a tenth of the disk, up to 5g",
     .flags = SETTING_LIVE | SETTING_AT_CREATION},
    {"BERTH_KEEP_IMAGES", SETTING_BOOL, &settings.keep_images, "true",
     .help = "whether to keep a copy of each workspace's image, for after `docker system prune --all`",
     .flags = SETTING_LIVE},
    {"BERTH_MAX_ACTIVE", SETTING_INT, &settings.max_active, "0",
     "the most workstations running at once; 0 for no limit",
     .alias = "CHAT2SBX_MAX_ACTIVE_SANDBOXES", .flags = SETTING_LIVE},
    {"BERTH_IDLE_STOP", SETTING_PERIOD, &settings.idle_stop_ms, "24h",
     .help = "stop a workstation after this long unused, or never"},
    {"ENABLE_WORKSPACE_DESTROY", SETTING_BOOL, NULL, "true",
     .help = "whether an assistant may destroy a workspace", .flags = SETTING_LIVE},
    {"ENABLE_RUNTIME_RECREATE", SETTING_BOOL, NULL, "true",
     .help = "whether an assistant may recreate a runtime", .flags = SETTING_LIVE},
    {"BERTH_AUDIT_RETENTION", SETTING_RETENTION, &settings.audit_retention_ms, "90d",
     .help = "drop audit entries older than this, or never"},
    {"BERTH_AUDIT_MAX_ROWS", SETTING_INT, &settings.audit_max_rows, "500000",
     "the most audit entries kept of calls, and as many again of workstations' pushes and of their other entries", .min = 1},

    {"BERTH_KUBECONFIG", SETTING_PATH, &settings.kubeconfig,
     .help = "the cluster's kubeconfig; else kubectl's usual ones, or the pod's own credentials",
     .file_alias = "KUBECONFIG"},
    {"BERTH_KUBE_CONTEXT", SETTING_TEXT, &settings.kube_context,
     .help = "the context in it; else the one that is current when the controller first needs it"},
    {"BERTH_KUBE_NAMESPACE", SETTING_TEXT, &settings.kube_namespace, "berth-workstations",
     .help = "the namespace of the workstations' pods and claims"},
    {"BERTH_KUBE_STORAGE_CLASS", SETTING_TEXT, &settings.kube_storage_class,
     .help = "the storage class of new claims; else the cluster's default"},
    {"BERTH_KUBE_STORAGE_SIZE", SETTING_SIZE, &settings.kube_storage_size, "50g",
     "the size of a new claim", .min = MIB},
    {"BERTH_KUBE_MEMORY_REQUEST", SETTING_SIZE, &settings.kube_memory_request, "512m",
     "the memory that the scheduler sets aside for a pod, up to its limit", .min = MIB},
    {"BERTH_KUBE_CPU_REQUEST", SETTING_CPUS, &settings.kube_millicpus_request, "0.1",
     "the CPUs that it sets aside", .min = 1},
    {"BERTH_KUBE_START_TIMEOUT", SETTING_DURATION, &settings.kube_start_timeout_ms, "5m",
     "give up on a pod that has not started after this long, not counting a pull", .min = 1},
    {"BERTH_KUBE_RANGES", SETTING_LIST, &settings.kube_ranges,
     .help = "addresses and ranges of nodes, pods and services that the fence closes besides those "
             "that the cluster lists"},

    {"BERTH_CA_FILE", SETTING_PATH, &settings.ca_file,
     .help = "the certificate authorities to trust, behind a proxy or with a private git host"},
    {"BERTH_SHARE_PROXY_PASSWORD", SETTING_BOOL, &settings.share_proxy_password, "false",
     .help = "whether workstations get the password of a SOCKS, https:// or IPv6 proxy, which "
             "Berth cannot add for them, and MCP servers in images that of any proxy"},

    {"GIT_AUTHOR_NAME", SETTING_TEXT, NULL, "Berth", "the author of commits made inside",
     .flags = SETTING_FOR_AGENT},
    {"GIT_AUTHOR_EMAIL", SETTING_TEXT, NULL, "berth@example.invalid", "that author's address",
     .flags = SETTING_FOR_AGENT},
    {"COMMAND_TIMEOUT_SECONDS", SETTING_DURATION,
     .help = "kill a command that sets no timeout after this long", .flags = SETTING_FOR_AGENT},
    {"COMMAND_MAX_TIMEOUT_SECONDS", SETTING_DURATION,
     .help = "the longest that any command may run", .flags = SETTING_FOR_AGENT},
    {"MAX_OUTPUT_BYTES", SETTING_BYTES, NULL, "24k", "the output in one reply, unless more is asked",
     .min = 256, .max = 16 * MIB, .flags = SETTING_FOR_AGENT},
    {"MAX_FILE_BYTES", SETTING_BYTES, NULL, "16m", "the largest file that a tool reads or writes",
     .min = 1, .max = 32 * MIB, .flags = SETTING_FOR_AGENT},
    {"EXECUTION_TIMEOUT", SETTING_DURATION, NULL, "30", "interrupt a code snippet after this long",
     .min = 1, .flags = SETTING_FOR_AGENT},
    {"BERTH_CODE_WAIT", SETTING_DURATION, NULL, "45", "answer a code call with a job after this long",
     .min = 1, .max = TOOL_WAIT_SECONDS * 1000, .flags = SETTING_FOR_AGENT},
    {"BERTH_SESSION_IDLE", SETTING_PERIOD, &settings.session_idle_ms, "1h",
     "end a code session, and the scratch sandbox, after this long unused", .min = 1,
     .flags = SETTING_FOR_AGENT},
    {0},
};
/* clang-format on */

const struct setting *settings_table(void)
{
    static struct setting all[SETTINGS_MAX];

    if (all->name)
        return all;
    ENTRIES_APPEND(all, core_settings);
    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(all, feature->settings);
    return all;
}

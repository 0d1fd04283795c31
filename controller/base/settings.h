/*
 * The owner's settings: from flags, else the environment, else the env file, else the default.
 * The core's are in settings_table.c, and a feature has its own. Those marked SETTING_LIVE follow
 * the env file while the controller runs; a text that was replaced stays valid.
 */
#pragma once

#include "lib/cli/cli.h"

#define SETTINGS_MAX 128
#define DEFAULT_IMAGE "berth-workstation"

/* Text is NULL when unset. Lists are separated by commas: see settings_list_has. */
struct settings {
    char *data_dir, *host_data_dir, *output_dir, *input_dir;
    char *host, *token, *allowed_hosts, *public_url, *tools;
    int64_t port, max_transfer;
    char *published_on, *ca_file, *host_output_dir, *host_input_dir, *compose_project;

    char *backend, *docker_host;
    char *image, *allowed_images, *profile, *network, *storage, *runtime, *storage_driver;
    bool fence, keep_images, share_proxy_password;
    int64_t memory, millicpus, pids;
    int64_t disk, disk_reserve; /* see disk.h */
    int64_t max_active;         /* 0 for no limit */
    int64_t idle_stop_ms;       /* 0 for never */

    char *kubeconfig, *kube_context, *kube_namespace, *kube_storage_class, *kube_ranges;
    int64_t kube_storage_size, kube_memory_request, kube_millicpus_request, kube_start_timeout_ms;

    int64_t session_idle_ms;
    int64_t audit_retention_ms; /* 0 for no limit of age */
    int64_t audit_max_rows;

    unsigned changes; /* counts the edits that were applied while the controller ran */

    char *env_file; /* the one in force, which need not exist */

    /* In normal form, by name: what flags and the environment gave, and the env file when loaded.
     */
    cJSON *outside_file, *from_file;
};

extern struct settings settings;

enum setting_kind {
    SETTING_TEXT,
    SETTING_LIST, /* with commas */
    SETTING_PATH, /* made absolute; ~ is the home folder */
    SETTING_BOOL,
    SETTING_INT,
    SETTING_CPUS,      /* in thousandths */
    SETTING_BYTES,     /* a size whose name gives its unit */
    SETTING_SIZE,      /* one that needs a unit */
    SETTING_DURATION,  /* in milliseconds; "never" is 0, and a plain number is seconds */
    SETTING_PERIOD,    /* one that needs a unit */
    SETTING_RETENTION, /* one after which something is deleted */
};

enum setting_flags {
    SETTING_SECRET = 1,       /* never shown */
    SETTING_FOR_AGENT = 2,    /* sent to each agent, so a workstation can read it */
    SETTING_RELOADED = 4,     /* read from the env file at each use, so a client's may differ */
    SETTING_LIVE = 8,         /* an edit applies with no restart */
    SETTING_AT_CREATION = 16, /* but only to workstations that are made or recreated later */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that reads best */
struct setting {
    const char *name;
    enum setting_kind kind;
    void *field; /* where its value goes; NULL if it is only asked for by name */
    const char *fallback;
    const char *help;
    const char *option;     /* its command-line flag */
    const char *alias;      /* another product's name for it */
    const char *file_alias; /* one too common to trust in the environment */
    const char *const *choices;
    const char *otherwise; /* said to one who makes another choice */
    int64_t min, max;
    unsigned flags;
    int (*check)(const char *text, struct error *err); /* beyond what its kind requires */
    void (*changed)(void);                             /* after a live edit; it may wait */
};

/* The core's and then each feature's, ending with a zeroed entry. */
const struct setting *settings_table(void);

#define FOR_EACH_SETTING(setting)                                                                  \
    for (const struct setting *(setting) = settings_table(); (setting)->name; (setting)++)

/* The flags that set settings, for the program's descriptor. */
const struct cli_option *settings_options(void);

/* -SETTINGS_EFILE is a mistake in the env file. All else is loaded, to find a controller by. */
#define SETTINGS_EFILE EBADMSG
int settings_load(const struct cli *cli, struct error *err);

/* Appends the env file. Only one that was named must exist. */
int settings_read_file(struct buf *text, struct error *err);

/*
 * Adds to `values` each setting of the env file's `text`, by its own name and in normal form, and
 * any proxy variables. It fails with the first mistake, but still adds all that is right. A bad
 * value is no mistake for a setting that a flag or the environment gave.
 */
int settings_file_parse(struct slice text, cJSON *values, struct error *err);

/* These give normal forms (see settings_value.h), or NULL. A setting that a flag or the environment
 * gave has no default. */
const char *settings_value(const struct setting *setting);
const char *settings_default(const struct setting *setting);
const char *settings_given_outside_file(const struct setting *setting);

/* Puts a value in force. NULL is the default. */
void settings_set(const struct setting *setting, const char *normal);

/* Adds what a client tells the controller of its own settings, for settings_admit. With
 * `insist`, it would rather be refused than have others. */
void settings_add_to_session(cJSON *session, bool insist);

/*
 * Takes a client's session. Fails, naming the setting, if the client asks for something that is
 * not in force. Else adds to `notices` what its user should be told.
 */
int settings_admit(const cJSON *session, cJSON *notices, struct error *err);

/*
 * Call before acting on a request. If the file has changed, this waits for it to hold still and
 * applies what can change at once. A file with a mistake changes nothing.
 */
void settings_refresh(void);

/* A fiber that does so whenever the file is saved, since no request may follow an edit. */
void settings_follow(void *unused);

cJSON *settings_for_agent(void);

/* Whether any entry of a comma-separated list of shell patterns matches, ignoring case. */
bool settings_list_has(const char *list, const char *name);

/* `name` inside the data folder, for the caller to free. */
char *settings_data_path(const char *name);

#include "agent/system/runc.h"

#include "agent/system/authorities.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/json/rewrite.h"

#include <stdio.h>

#define LINK "/usr/local/sbin/" RUNC_NAME
#define CONFIG_NAME "config.json"
#define CONFIG_MAX (16 * MIB)

/* A container's /dev is in memory, so this leaves no empty folder in what a build makes. */
#define MOUNT_POINT "/dev/berth-trust"
#define MOUNT                                                                                      \
    "{\"destination\":\"" MOUNT_POINT "\",\"type\":\"bind\",\"source\":\"" TRUST_FOLDER "\","      \
    "\"options\":[\"bind\",\"ro\"]}"

static const char *find_real_one(void)
{
    static const char *const places[] = {"/usr/local/bin/" RUNC_NAME, "/usr/sbin/" RUNC_NAME,
                                         "/usr/bin/" RUNC_NAME};

    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

/* A runc of the user's own in that place is left alone. */
void runc_stand_in(bool wanted)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL), *there = realpath(LINK, NULL);

    if (!wanted && there && streq(there, self))
        unlink(LINK);
    if (wanted && self && !streq(there, self) && find_real_one() && geteuid() == 0 &&
        symlink(self, LINK) < 0)
        log_line("nested containers cannot use secrets: cannot make " LINK ": %m");
}

/* The value of `--option VALUE`, or NULL. */
static const char *option_value(char *const *argv, const char *option)
{
    for (; *argv; argv++)
        if (streq(*argv, option))
            return argv[1];
    return NULL;
}

static void open_copy_of_array(struct buf *out, struct slice array)
{
    struct slice element;

    buf_putc(out, '[');
    while (json_next(&array, NULL, &element)) {
        rewrite_begin(out, SLICE_NONE);
        buf_append(out, element);
    }
}

/* What the image or the user has set stays. */
static void offer(struct buf *out, struct slice env, const char *name, const char *value)
{
    AUTO_FREE char *start = xasprintf("\"%s=", name);
    struct slice given;

    while (json_next(&env, NULL, &given))
        if (slice_starts_with(given, start))
            return;
    rewrite_begin(out, SLICE_NONE);
    buf_printf(out, "%s%s\"", start, value);
}

static void add_variables(struct buf *out, struct slice process)
{
    struct slice given = json_member(process, "env");
    AUTO_BUF struct buf env = {0};

    open_copy_of_array(&env, given);
    for (const char *const *name = authorities_variables; *name; name++)
        offer(&env, given, *name, MOUNT_POINT TRUST_BUNDLE);
    offer(&env, given, JAVA_VARIABLE, JAVA_STORE_OPTION MOUNT_POINT TRUST_JAVA_STORE);
    buf_putc(&env, ']');
    rewrite_set(out, process, "env", buf_slice(&env));
}

/* The last mount on that path, or SLICE_NONE. */
static struct slice find_mount(struct slice config, const char *destination)
{
    struct slice mounts = json_member(config, "mounts"), mount, found = SLICE_NONE;

    while (json_next(&mounts, NULL, &mount))
        if (json_string_is(json_member(mount, "destination"), destination))
            found = mount;
    return found;
}

/* As text, since a tree would round the large numbers of its limits. */
static int change_container(const char *path, struct slice config, struct error *err)
{
    AUTO_BUF struct buf mounts = {0}, process = {0}, changed = {0};

    if (!json_string_is(json_member(find_mount(config, "/dev"), "type"), "tmpfs"))
        return 0;
    open_copy_of_array(&mounts, json_member(config, "mounts"));
    buf_puts(&mounts, "," MOUNT "]");
    add_variables(&process, json_member(config, "process"));

    buf_putc(&changed, '{');
    rewrite_add(&changed, "mounts", buf_slice(&mounts));
    rewrite_add(&changed, "process", buf_slice(&process));
    rewrite_copy(&changed, config, REWRITE_EXCEPT("mounts", "process"));
    buf_putc(&changed, '}');
    return fs_replace(path, buf_slice(&changed), 0600, err);
}

static int read_json(const char *path, struct buf *text, struct error *err)
{
    return fs_read(path, text, err) ?: json_check(buf_slice(text), err);
}

static int change_exec(const char *path, struct error *err)
{
    AUTO_BUF struct buf process = BUF_LIMITED(CONFIG_MAX), changed = {0};

    int r = read_json(path, &process, err);
    if (r < 0)
        return r;
    add_variables(&changed, slice_trim(buf_slice(&process)));
    return fs_replace(path, buf_slice(&changed), 0600, err);
}

/* For an exec, containerd's shim runs this in the container's bundle. */
static int change(char *const *argv, struct error *err)
{
    const char *bundle = option_value(argv, "--bundle"), *exec = option_value(argv, "--process");
    AUTO_FREE char *path = xasprintf("%s/" CONFIG_NAME, bundle ?: ".");
    AUTO_BUF struct buf text = BUF_LIMITED(CONFIG_MAX);

    if (!(bundle || exec) || access(TRUST_FOLDER TRUST_BUNDLE, R_OK) < 0)
        return 0;
    int r = read_json(path, &text, err);
    if (r < 0)
        return r;

    struct slice config = slice_trim(buf_slice(&text));
    if (find_mount(config, MOUNT_POINT).len)
        return exec ? change_exec(exec, err) : 0;
    return bundle ? change_container(path, config, err) : 0;
}

/* Standard error is the container's, so a failure is not told: it then trusts only its own. */
int runc_main(char **argv)
{
    const char *real = find_real_one();

    change(argv, IGNORE_ERROR);
    if (real)
        execv(real, argv);
    perror("cannot run " RUNC_NAME);
    return EXIT_FAILURE;
}

#include "controller/features/gateway/keyring.h"

#include "controller/base/database.h"
#include "controller/base/process.h"
#include "lib/io/stream.h"

#define VALUE_MAX (8 * KIB - 1)       /* secret-tool cuts what is longer */
#define UNLOCK_TIMEOUT_MS (40 * 1000) /* it may be asking the owner for a password */

bool keyring_is_likely(void)
{
    return getenv("DBUS_SESSION_BUS_ADDRESS");
}

static int run_tool(const char *verb, const char *name, const char *input, struct buf *output,
                    struct error *err)
{
    AUTO_FREE char *label = xasprintf("--label=Berth: %s", name);
    const char *argv[] = {"secret-tool",        verb, "berth", database_instance(), "name", name,
                          input ? label : NULL, NULL};
    AUTO_PROCESS struct process process = {0};
    SCOPED_TIMEOUT(UNLOCK_TIMEOUT_MS);
    AUTO_STREAM struct stream *tool = NULL;
    int theirs = stream_pair(&tool);

    if (theirs < 0)
        return error_sys(err, theirs, "cannot run secret-tool");
    int r = process_start(&(struct process_spec){argv, .fds = {theirs, theirs}}, &process, err);
    close(theirs);
    if (r < 0)
        return r;

    stream_write(tool, slice_of(input));
    stream_finish(tool);
    if (stream_read_all(tool, output) < 0 || process_wait(&process) != 0)
        return error_set(err, EIO, "the keyring is locked or absent, or lacks %s", name);
    return 0;
}

int keyring_store(const char *name, const char *value, struct error *err)
{
    AUTO_BUF struct buf output = BUF_LIMITED(VALUE_MAX);

    if (strlen(value) > VALUE_MAX)
        return error_set(err, E2BIG, "%s is too long for the keyring; set BERTH_SECRET_STORE=file",
                         name);
    return run_tool("store", name, value, &output, err);
}

int keyring_lookup(const char *name, char **value, struct error *err)
{
    AUTO_BUF struct buf output = BUF_LIMITED(VALUE_MAX + 1);

    int r = run_tool("lookup", name, NULL, &output, err);
    if (r == 0)
        *value = xstrdup(buf_string(&output) ?: "");
    return r;
}

int keyring_clear(const char *name, struct error *err)
{
    AUTO_BUF struct buf output = BUF_LIMITED(VALUE_MAX);

    return run_tool("clear", name, NULL, &output, err);
}

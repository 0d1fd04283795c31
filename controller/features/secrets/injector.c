#include "controller/features/secrets/injector.h"

#include "controller/base/process.h"
#include "controller/features/secrets/secrets.h"
#include "controller/workspace/authorities.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"

#include <curl/curl.h>

#define UNUSED_MS (10 * 60 * 1000)
#define AUTHORITIES_MAX (16 * MIB)

struct injector {
    char *workspace_id;
    struct process process;
    int socket;
    unsigned users;
    struct waitq released;
    struct fiber *keeper;
    bool is_current; /* and so is listed, and gets new connections */
    LIST_ENTRY(injector) entry;
};

static LIST_HEAD(, injector) injectors;
static struct fiber_group keepers;

static void retire(struct injector *injector)
{
    if (TAKE_VALUE(injector->is_current, false))
        LIST_REMOVE(injector, entry);
}

/* Returns its exit status, or fails if it still runs. */
static int await_death_or_disuse(struct injector *injector)
{
    for (;;) {
        SCOPED_TIMEOUT(UNUSED_MS);

        int r = process_wait(&injector->process);
        if (r != -ETIMEDOUT || !injector->users)
            return r;
    }
}

static void keep(void *argument)
{
    AUTO_FREE struct injector *injector = argument;

    int status = await_death_or_disuse(injector);
    retire(injector);
    if (status > 0)
        log_line("the process for secrets died with status %d", status);
    process_kill(&injector->process);

    SCOPED_SHIELD();
    while (injector->users)
        fiber_wait(&injector->released);
    close(injector->socket);
    free(injector->workspace_id);
}

/* Those that the controller's own requests trust, and the owner's. Returns a file in memory. */
static int gather_authorities(struct error *err)
{
    const char *system = getenv("SSL_CERT_FILE") ?: curl_version_info(CURLVERSION_NOW)->cainfo;
    AUTO_BUF struct buf pem = BUF_LIMITED(AUTHORITIES_MAX);

    int r = authorities_read(&pem, err);
    if (r == 0 && system)
        r = authorities_read_file(system, &pem, err);
    if (r == 0 && (r = fd_holding(buf_slice(&pem))) < 0)
        return error_sys(err, r, "cannot pass on the trusted authorities");
    return r;
}

static int start(const char *workspace_id, struct injector **started, struct error *err)
{
    AUTO_CLOSE int authorities = gather_authorities(err);
    struct process process;

    int socket =
        MIN(authorities, 0) ?: process_start_own(INJECTOR_VERB, authorities, &process, err);
    if (socket < 0)
        return error_wrap(err, socket, "cannot start the process for secrets");

    struct injector *injector = NEW(struct injector);
    *injector = (struct injector){xstrdup(workspace_id), process, socket, .is_current = true};
    LIST_INSERT_HEAD(&injectors, injector, entry);
    injector->keeper = fiber_start(&keepers, keep, injector);
    *started = injector;
    return 0;
}

static int offer(const char *workspace_id, const struct handover *fds, struct injector **taken,
                 struct error *err)
{
    struct injector *injector;

    LIST_FOREACH(injector, &injectors, entry)
        if (streq(injector->workspace_id, workspace_id))
            break;
    int r = injector ? 0 : start(workspace_id, &injector, err);
    if (r < 0)
        return r;

    injector->users++;
    if ((r = handover_send(injector->socket, fds)) == 0) {
        *taken = injector;
        return 0;
    }
    if (r == -EPIPE)
        retire(injector);
    injector_release(injector);
    return error_sys(err, r, "cannot reach the process for secrets");
}

int injector_take(const char *workspace_id, const struct handover *fds, struct injector **injector,
                  struct error *err)
{
    int r = offer(workspace_id, fds, injector, err);

    return r == -EPIPE ? offer(workspace_id, fds, injector, err) : r;
}

void injector_release(struct injector *injector)
{
    injector->users--;
    fiber_wake(&injector->released);
}

void injectors_end_unused(void)
{
    for (struct injector *injector = LIST_FIRST(&injectors), *next; injector; injector = next) {
        next = LIST_NEXT(injector, entry);
        if (!injector->users) {
            retire(injector);
            fiber_cancel(injector->keeper);
        }
    }
}

void injectors_stop(void)
{
    fiber_group_stop(&keepers);
}

#include "controller/client/browser.h"

#include "controller/base/process.h"

bool browser_open(const char *url)
{
    bool has_desktop = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
    const char *browser = getenv("BROWSER") ?: has_desktop ? "xdg-open" : NULL;
    struct process process;

    /* It is not waited for: it may be the browser itself. */
    if (!browser || !*browser ||
        process_start(&(struct process_spec){.argv = (const char *[]){browser, url, NULL}},
                      &process, IGNORE_ERROR) < 0)
        return false;
    close(process.pidfd);
    return true;
}

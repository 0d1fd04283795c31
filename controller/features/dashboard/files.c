#include "controller/features/dashboard/files.h"

#include "controller/serve/mcp_http.h"

/* With Trusted Types and no policy, the browser itself refuses to make markup of any string. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"

/* The Makefile tells the assembler where to look: in page/, and in xterm.js's folder. */
/* clang-format off */
#define FILES(each)                                                                                \
    each(index, "index.html", "text/html; charset=utf-8")                                          \
    each(icon, "icon.svg", "image/svg+xml")                                                        \
    each(style, "style.css", STYLE)                                                                \
    each(api, "api.js", SCRIPT)                                                                    \
    each(app, "app.js", SCRIPT)                                                                    \
    each(blocked, "blocked.js", SCRIPT)                                                            \
    each(clients, "clients.js", SCRIPT)                                                            \
    each(diff, "diff.js", SCRIPT)                                                                  \
    each(dom, "dom.js", SCRIPT)                                                                    \
    each(jobs, "jobs.js", SCRIPT)                                                                  \
    each(terminal, "terminal.js", SCRIPT)                                                          \
    each(timeline, "timeline.js", SCRIPT)                                                          \
    each(workspace, "workspace.js", SCRIPT)                                                        \
    each(workspaces, "workspaces.js", SCRIPT)                                                      \
    each(xterm, "xterm.js", SCRIPT)                                                                \
    each(xterm_style, "xterm.css", STYLE)                                                          \
    each(xterm_fit, "addons/fit/xterm-addon-fit.js", SCRIPT)
/* clang-format on */

#define EMBED(id, name, type)                                                                      \
    __asm__(".pushsection .rodata\n"                                                               \
            "page_" #id ": .incbin \"" name "\"\n"                                                 \
            "page_" #id "_end:\n"                                                                  \
            ".popsection");                                                                        \
    extern const char page_##id[] __attribute__((visibility("hidden"))),                           \
        page_##id##_end[] __attribute__((visibility("hidden")));
FILES(EMBED)

#define ENTRY(id, name, type) {name, type, page_##id, page_##id##_end},
static const struct file {
    const char *name, *type, *start, *end;
} files[] = {FILES(ENTRY)};

void files_serve(struct http_incoming *request, const char *name)
{
    const struct file *file = files;

    while (file < files + ARRAY_SIZE(files) && !streq(file->name, *name ? name : "index.html"))
        file++;
    if (file == files + ARRAY_SIZE(files)) {
        mcp_http_refuse(request, MHD_HTTP_NOT_FOUND, "the dashboard has no such file");
        return;
    }
    http_add_header(request, "Content-Security-Policy", POLICY);
    http_add_header(request, "X-Frame-Options", "DENY");
    http_add_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    http_add_header(request, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(request, "Referrer-Policy", "same-origin");
    http_add_header(request, "Cache-Control", "no-cache");
    http_reply(request, MHD_HTTP_OK, file->type,
               SLICE(file->start, (uintptr_t)file->end - (uintptr_t)file->start));
}

bool files_have_terminal(void)
{
    return slice_trim(SLICE(page_xterm, (uintptr_t)page_xterm_end - (uintptr_t)page_xterm)).len;
}

#include "controller/features/oauth/page.h"

#include "controller/base/url.h"
#include "controller/features/oauth/client.h"
#include "controller/workspace/workspace.h"

#define NONCE_SIZE 33

#define FILL(html, markup, ...) page_fill(html, markup, (const char *const[]){__VA_ARGS__})

static const char style[] =
    ":root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --text: #1b1f24;"
    "  --soft: #59636e; --line: #d4d9df; --accent: #0b62d6; --on-accent: #fff; --bad: #b3261e;"
    "  --note: #fff6dd }"
    "@media (prefers-color-scheme: dark) { :root { --page: #101317; --card: #1a1f26;"
    "  --text: #e8ebef; --soft: #9aa5b1; --line: #363e49; --accent: #6cacff; --on-accent: #08192e;"
    "  --bad: #ff9b93; --note: #332a12 } }"
    "* { box-sizing: border-box }"
    "body { margin: 0; padding: clamp(1rem, 7vh, 4rem) 1rem; background: var(--page);"
    "  color: var(--text); font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }"
    "main { max-width: 31rem; margin: auto; padding: clamp(1.25rem, 5vw, 2rem);"
    "  background: var(--card); border: 1px solid var(--line); border-radius: .75rem }"
    "header { color: var(--soft); font-weight: 600 }"
    "h1 { margin: .25rem 0 1rem; font-size: 1.35rem; line-height: 1.3; overflow: hidden }"
    "dl { margin: 0; padding: .75rem 1rem; border: 1px solid var(--line); border-radius: .5rem }"
    "dt, small { color: var(--soft); font-size: .875rem }"
    "dd { margin: 0 } dd + dt { margin-top: .5rem } small { display: block }"
    "fieldset { margin: 1.25rem 0 0; padding: 0; border: 0; min-width: 0 }"
    "legend, label[for] { display: block; padding: 0; font-weight: 600 }"
    "label[for] { margin-top: 1.25rem }"
    ".choice { display: flex; gap: .6rem; align-items: baseline; padding: .3rem 0 }"
    ".list { margin-left: 1.6rem; padding: 3px; max-height: 16rem; overflow-y: auto }"
    "fieldset:has([value=all]:checked) .list { display: none }"
    "input { accent-color: var(--accent); margin: 0; flex: none }"
    "input[type=text], button { padding: .55rem .9rem; border: 1px solid var(--line);"
    "  border-radius: .5rem; background: var(--card); color: inherit; font: inherit }"
    "input[type=text] { width: 100%; margin-top: .4rem; border-color: var(--soft) }"
    "code, #code { font-family: ui-monospace, monospace } #code { font-size: 1.25rem }"
    ":focus-visible { outline: 2px solid var(--accent); outline-offset: 1px }"
    ".buttons { display: flex; gap: .75rem; margin-top: 1.5rem }"
    "button { flex: 1; font-weight: 600; cursor: pointer }"
    "button:first-child { border-color: var(--accent); background: var(--accent);"
    "  color: var(--on-accent) }"
    ".note { padding: .6rem 1rem; border-radius: .5rem; background: var(--note);"
    "  font-size: .875rem }"
    "[role=alert] { margin-bottom: 0; color: var(--bad) }";

void page_fill(struct buf *html, const char *markup, const char *const *texts)
{
    for (; *markup; markup++) {
        if (*markup != '@') {
            buf_putc(html, *markup);
            continue;
        }
        for (const char *c = *texts++; c && *c; c++)
            if (strchr("<>&\"'", *c))
                buf_printf(html, "&#%d;", *c);
            else
                buf_putc(html, *c);
    }
}

/* There is no form-action, since browsers would hold the client's own redirects to it too. */
static void send_page(struct http_incoming *request, unsigned status, struct buf *content)
{
    AUTO_BUF struct buf html = {0};
    char nonce[NONCE_SIZE];

    random_hex(nonce, sizeof(nonce));
    AUTO_FREE char *policy = xasprintf(
        "default-src 'none'; style-src 'nonce-%s'; base-uri 'none'; frame-ancestors 'none'", nonce);
    buf_printf(&html,
               "<!doctype html><html lang=en><meta charset=utf-8>"
               "<meta name=viewport content='width=device-width, initial-scale=1'>"
               "<title>Connect to Berth</title><style nonce=%s>%s</style>"
               "<main><header>Berth</header>%s</main></html>\n",
               nonce, style, buf_string(content));
    http_add_header(request, "Content-Security-Policy", policy);
    http_add_header(request, "X-Frame-Options", "DENY");
    http_add_header(request, "Referrer-Policy", "same-origin");
    http_add_header(request, "Cache-Control", "no-store");
    http_reply(request, status, "text/html; charset=utf-8", buf_slice(&html));
}

static void add_client(struct buf *html, const cJSON *sign_in)
{
    const char *id = json_get_string(sign_in, "client_id");
    const char *redirect = json_get_string(sign_in, "redirect_uri");
    AUTO_URL struct url to = {0}, publisher = {0};

    url_parse(redirect, &to, IGNORE_ERROR);
    FILL(html, "<h1>Connect <bdi>@</bdi>?</h1><dl><dt>That name comes from",
         json_get_string(sign_in, "client_name"));
    if (oauth_is_document_url(id) && url_parse(id, &publisher, IGNORE_ERROR) == 0)
        FILL(html, "<dd><b>@</b>", publisher.host);
    else
        buf_puts(html, "<dd>The client itself (not verified)");
    FILL(html, "<dt>Access goes to<dd><b>@</b><small>@</small></dl>", to.host, redirect);
    if (to.loopback)
        buf_puts(html, "<p class=note>That is a program on the computer that you are using now. "
                       "Any program there can claim this name.</p>");
}

static void add_problem(struct buf *html, const char *problem)
{
    if (problem)
        FILL(html, "<p role=alert>@.</p>", problem);
}

/* The first button is the one that the Enter key presses. */
static void end_form(struct buf *html, const char *yes, const char *problem)
{
    add_problem(html, problem);
    FILL(html,
         "<div class=buttons><button>@</button>"
         "<button name=deny value=1 formnovalidate>Deny</button></div></form>",
         yes);
}

void page_ask_for_code(struct http_incoming *request, const cJSON *sign_in, const char *problem)
{
    AUTO_BUF struct buf html = {0};

    add_client(&html, sign_in);
    buf_puts(
        &html,
        "<form method=post><label for=code>Sign-in code</label>"
        "<small id=how>Run <code>berth sign-in</code> on the machine that has Berth. Go on only "
        "if you have just added Berth to this client yourself, and not if somebody sent you "
        "this page.</small>"
        "<input type=text id=code name=code aria-describedby=how "
        "placeholder=xxxx-xxxx-xxxx-xxxx required autofocus autocomplete=one-time-code "
        "autocapitalize=none spellcheck=false>");
    end_form(&html, "Continue", problem);
    send_page(request, problem ? MHD_HTTP_FORBIDDEN : MHD_HTTP_OK, &html);
}

static void add_choice(struct buf *html, const char *type, const char *name, const char *value,
                       bool checked, const char *label, const char *hint)
{
    FILL(html,
         "<label class=choice><input type=@ name='@' value=@ "
         "@><span>@<small>@</small></span></label>",
         type, name, value, checked ? "checked" : "", label, hint);
}

static void add_workspaces(struct buf *html, const cJSON *form)
{
    bool all = streq(json_get_string(form, "reach"), "all");
    const struct workspace *workspace;

    buf_puts(html, "<fieldset><legend>Workspaces</legend>");
    add_choice(html, "radio", "reach", "some", !all, "Only these", NULL);
    buf_puts(html, "<div class=list>");
    TAILQ_FOREACH(workspace, &workspaces, entry) {
        AUTO_FREE char *field = xasprintf(PAGE_WORKSPACE_FIELD "%s", workspace->record.name);

        if (workspace_is_kept(workspace))
            add_choice(html, "checkbox", field, "1", json_get(form, field), workspace->record.name,
                       NULL);
    }
    FILL(html,
         "<input type=text name=new value='@' aria-label='Name of a new workspace' "
         "placeholder='Name of a new one' autocapitalize=none spellcheck=false></div>",
         json_get_string(form, "new"));
    add_choice(html, "radio", "reach", "all", all, "All of them",
               "Also later ones, your input folder, and repositories that Berth can clone");
    buf_puts(html, "</fieldset>");
}

void page_ask_for_choice(struct http_incoming *request, const cJSON *sign_in, const char *ticket,
                         const cJSON *form, const char *problem)
{
    bool read_only = streq(json_get_string(form, "may"), "read");
    AUTO_BUF struct buf html = {0};

    add_client(&html, sign_in);
    FILL(&html, "<form method=post><input type=hidden name=ticket value='@'>", ticket);
    add_workspaces(&html, form);
    buf_puts(&html, "<fieldset><legend>It may</legend>");
    add_choice(&html, "radio", "may", "change", !read_only, "Read and change",
               "Run commands, edit files and expose ports");
    add_choice(&html, "radio", "may", "read", read_only, "Only read",
               "See files, history and the output of jobs");
    buf_puts(&html, "</fieldset>");
    end_form(&html, "Allow", problem);
    send_page(request, problem ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_OK, &html);
}

void page_refuse(struct http_incoming *request, unsigned status, const char *problem)
{
    AUTO_BUF struct buf html = {0};

    buf_puts(&html, "<h1>This sign-in cannot go on</h1>");
    add_problem(&html, problem);
    send_page(request, status, &html);
}

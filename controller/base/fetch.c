#include "controller/base/fetch.h"

#include "controller/base/address.h"
#include "controller/base/environment.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "lib/base/version.h"

#include <ctype.h>

#define REDIRECTS_MAX 5
#define CONNECT_SECONDS 20L
#define DOCUMENT_MAX (1 * MIB)
#define DOCUMENT_TIMEOUT_MS (30 * 1000)

bool fetch_is_header_name(const char *name)
{
    return *name && !name[strspn(name, LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~")];
}

int fetch_add_header(struct buf *headers, const char *name, struct slice value, struct error *err)
{
    for (size_t i = 0; i < value.len; i++)
        if (iscntrl((unsigned char)value.data[i]) && value.data[i] != '\t')
            return error_set(err, EINVAL, "the header %s would hold a control character", name);

    /* To libcurl, "Name:" removes a header and "Name;" sends an empty one. */
    buf_printf(headers, value.len ? "%s: " : "%s;", name);
    buf_append(headers, value);
    buf_putc(headers, '\n');
    return buf_check(headers, "the list of headers", err);
}

static const char *authorities(void)
{
    return settings.ca_file ?: getenv("SSL_CERT_FILE");
}

cJSON *fetch_variables(void)
{
    cJSON *variables = JSON_OF({"SSL_CERT_FILE", json_string(authorities())});

    for (const char *const *name = proxy_variables; *name; name++)
        json_set_string(variables, *name, getenv(*name));
    return variables;
}

void fetch_take_variables(const cJSON *variables)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, variables)
        if (json_as_string(each) && !streq(getenv(each->string), each->valuestring))
            setenv(each->string, each->valuestring, true);
}

struct route {
    const struct fetch *fetch;
    const char *proxy;   /* "" for none */
    const char *refused; /* the kind of an address that was */
    bool checked;
    CURL *curl;
};

static curl_socket_t open_socket(void *argument, UNUSED curlsocktype purpose,
                                 struct curl_sockaddr *address)
{
    struct route *route = argument;
    const char *kind = address_kind(&address->addr, address->addrlen);

    if (!kind)
        return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    route->refused = kind;
    return CURL_SOCKET_BAD;
}

/* A connection may also be one that was left open by a server that is exempt from the check. */
static int check_connection(void *argument, char *peer, UNUSED char *own, UNUSED int peer_port,
                            UNUSED int own_port)
{
    struct route *route = argument;

    route->refused = address_kind_of_text(peer);
    return route->refused ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static void configure(CURL *curl, void *argument)
{
    struct route *route = argument;

    route->curl = curl;
    curl_easy_setopt(curl, CURLOPT_PROXY, route->proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    if (slice_of(authorities()).len)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities());
    if (route->checked) {
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, route);
        curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, check_connection);
        curl_easy_setopt(curl, CURLOPT_PREREQDATA, route);
    }
    if (route->fetch->configure)
        route->fetch->configure(curl, route->fetch->context);
}

/* Chosen here and not by libcurl, since it decides which of the two checks applies. */
static const char *choose_proxy(const struct url *url)
{
    const char *proxy =
        url->secure ? getenv("https_proxy") ?: getenv("HTTPS_PROXY") : getenv("http_proxy");
    struct slice rest = slice_of(getenv("no_proxy") ?: getenv("NO_PROXY")), domain;

    if (!proxy || url->loopback)
        return "";
    while (slice_split(&rest, ',', &domain)) {
        domain = slice_trim(domain);
        slice_eat(&domain, ".");
        AUTO_FREE char *exempt = xasprintf("%.*s,*.%.*s", SLICE_ARG(domain), SLICE_ARG(domain));
        if (domain.len && settings_list_has(exempt, url->host))
            return "";
    }
    return proxy;
}

/* Cuts `lines` up, and gives a list of them that ends with NULL. */
static const char **list_headers(char *lines)
{
    const char **list = xcalloc(strlen(lines) / 2 + 1, sizeof(*list));

    for (size_t i = 0; lines && *lines; i++)
        list[i] = strsep(&lines, "\n");
    return list;
}

static int open_once(const struct fetch *fetch, const char *address, const struct url *url,
                     struct http_response *response, struct error *err)
{
    struct route route = {fetch, .proxy = choose_proxy(url)};
    AUTO_FREE char *lines = xstrdup(fetch->headers ?: "");
    AUTO_FREE const char **headers = list_headers(lines);

    if (fetch->https_only && url->in_the_clear)
        return error_set(err, EPERM, "%s is not HTTPS, which OAuth needs", url->origin);

    /* A proxy resolves the name for itself, so the best that can be done is to look first. */
    route.checked = !fetch->any_address && !*route.proxy;
    if (!fetch->any_address && *route.proxy && address_check_host(url->host, err) == -EPERM)
        return -EPERM;

    struct http_request request = {fetch->method, address, headers, fetch->body, configure, &route};
    int r = http_open(&request, response, err);
    if (r < 0 && route.refused)
        return address_refuse(url->host, route.refused, err);
    if (r < 0)
        return error_wrap(err, r, "cannot reach %s", url->origin);

    /* The transfer outlives `route`. */
    curl_easy_setopt(route.curl, CURLOPT_OPENSOCKETFUNCTION, NULL);
    curl_easy_setopt(route.curl, CURLOPT_PREREQFUNCTION, NULL);
    return 0;
}

static int check_redirect(const struct fetch *fetch, const struct url *from, const char *address,
                          struct error *err)
{
    AUTO_URL struct url to = {0};

    if (url_parse(address, &to, err) < 0)
        return error_wrap(err, EPROTO, "%s redirects badly", from->origin);
    if (streq(from->origin, to.origin) || (!fetch->headers && !fetch->body.len))
        return 0;
    if (!fetch->any_address && address_check_host(to.host, err) == -EPERM)
        return error_wrap(err, EPERM, "%s redirects", from->origin);
    return error_set(err, EPERM,
                     "%s redirects to another site, where credentials do not follow; if that is "
                     "the server, the owner must register %s%s",
                     from->origin, to.origin, to.path);
}

int fetch_open(const struct fetch *fetch, struct http_response *response, struct error *err)
{
    AUTO_FREE char *address = xstrdup(fetch->url);

    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        AUTO_RESPONSE struct http_response answer = {0};
        AUTO_URL struct url url = {0};

        int r = url_parse(address, &url, err) ?: open_once(fetch, address, &url, &answer, err);
        if (r < 0)
            return r;
        struct slice location = http_header(&answer, "Location");
        if (answer.status / 100 != 3 || !location.len || fetch->unfollowed) {
            *response = TAKE_VALUE(answer, (struct http_response){0});
            return 0;
        }
        AUTO_FREE char *previous = address;
        address = url_resolve(previous, location);
        if ((r = check_redirect(fetch, &url, address, err)) < 0)
            return r;
    }
    return error_set(err, ELOOP, "the server redirects more than %d times", REDIRECTS_MAX);
}

int fetch_json(const struct fetch *fetch, cJSON **reply, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf body = BUF_LIMITED(DOCUMENT_MAX);
    SCOPED_TIMEOUT(DOCUMENT_TIMEOUT_MS);

    int r = fetch_open(fetch, &response, err) ?: http_read_body(&response, &body, err);
    if (r < 0)
        return r;
    *reply = NULL;
    if (json_kind(slice_trim(buf_slice(&body))) == JSON_OBJECT)
        json_parse(buf_slice(&body), reply, IGNORE_ERROR);
    return (int)response.status;
}

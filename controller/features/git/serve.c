/* A workstation's plain `git fetch`, answered from a mirror that is first brought up to date. */
#include "controller/audit/audit.h"
#include "controller/features/git/mirror.h"

/* Each holds up to a few processes on the host. More wait their turn. */
#define SERVING_MAX 4
/* A workstation in a loop must neither hammer the remote nor flood the audit trail. */
#define BURST 256
#define INTERVAL_MS 2000

#define OPENING_TIMEOUT_MS (60 * 1000)
#define OPENING_LINE_MAX 64
#define SILENCE_TIMEOUT "--timeout=600"

static int take_turn(struct repository *repository, struct budget_share *turn, struct error *err)
{
    int64_t now = now_ms();

    repository->next_turn = MAX(repository->next_turn, now - BURST * INTERVAL_MS);
    if (repository->next_turn > now)
        return error_set(err, EAGAIN, "this workstation fetches too often; wait a few seconds");
    repository->next_turn += INTERVAL_MS;
    repository->serving.name = "turns to fetch";
    repository->serving.limit = SERVING_MAX;
    return budget_take(&repository->serving, 1, turn, err);
}

/* Returns 1 with the address to fetch from, or 0 if the broker has nothing to do with it. */
static int admit(const struct workspace *workspace, const char *asked, struct git_url *url,
                 bool *is_recorded, struct error *err)
{
    struct git_url recorded;

    if (mirror_recorded_url(workspace, &recorded, err) < 0 || git_url_parse(asked, url, err) < 0)
        return 0;
    *is_recorded = git_url_same(url, &recorded);
    if (*is_recorded) {
        *url = recorded;
        return 1;
    }

    /* Only an address that was admitted before has a mirror. */
    AUTO_FREE char *path = mirror_path(workspace, url);
    return access(path, F_OK) == 0 ? 1 : submodules_include(workspace, &recorded, url, err);
}

static bool means_to_fetch(struct stream *client)
{
    AUTO_BUF struct buf line = BUF_LIMITED(OPENING_LINE_MAX);
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    return stream_read_line(client, &line) > 0;
}

static int relay(struct stream *git, void *client, struct error *err)
{
    int r = stream_relay(client, git);

    return r < 0 ? error_sys(err, r, "the fetch was cut short") : 0;
}

/* The token is used at a workstation's word here, with no tool call to show for it. */
static int update_on_record(struct workspace *workspace, const struct git_url *url,
                            struct error *err)
{
    AUTO_JSON cJSON *detail = JSON_OF({"remote", json_string(url->text)});
    AUTO_MIRROR struct mirror mirror = {0};
    int64_t started_at = wall_ms();

    int r = mirror_update(workspace, url, NULL, &mirror, err);
    audit_record(&(struct audit_event){"workstation", "fetch", &workspace->record, .detail = detail,
                                       .error = r < 0 ? err->message : NULL,
                                       .started_at = started_at});
    return r;
}

static void serve(struct workspace *workspace, const struct git_url *url, bool is_fresh,
                  struct stream *client)
{
    AUTO_FREE char *path = mirror_path(workspace, url);
    AUTO_RUN struct git_run run = {GIT_ARGS("upload-pack", "--strict", SILENCE_TIMEOUT, path),
                                   .talk = relay, .context = client};
    struct error err;

    if (is_fresh || update_on_record(workspace, url, &err) == 0) {
        git_run(&run, &err);
        return;
    }

    /* Git shows such a packet as the remote's error. */
    AUTO_FREE char *packet =
        xasprintf("%04zxERR %s", strlen("0000ERR ") + strlen(err.message), err.message);
    if (stream_write(client, slice_of(packet)) == 0)
        stream_finish(client);
}

int git_serve_remote(struct mcp_request *request, struct error *err)
{
    struct workspace *workspace = request->exchange->context;
    AUTO_SHARE struct budget_share turn = {0};
    struct git_url url;
    char asked[sizeof(url.text)];
    bool is_recorded = false;
    struct stream *client;

    if (!json_copy_string(json_member(request->params, "url"), asked, sizeof(asked)))
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "url must be a short string");
    int r = take_turn(repository_of(workspace), &turn, err)
                ?: admit(workspace, asked, &url, &is_recorded, err);
    if (r < 0)
        return r;
    buf_printf(&request->result, "{\"brokered\":%s}", r ? "true" : "false");
    if (r == 0 || (r = mcp_accept(request, &client, err)) < 0)
        return r;
    if (means_to_fetch(client))
        serve(workspace, &url, is_recorded && repository_of(workspace)->just_fetched, client);
    return 0;
}

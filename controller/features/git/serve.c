/* A workstation's plain `git fetch`, answered from a mirror that is first brought up to date. */
#include "controller/features/git/serve.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/features/git/mirror.h"
#include "controller/features/git/push_wire.h"

/* Each holds up to a few processes on the host. More wait their turn. */
#define SERVING_MAX 4

#define OPENING_TIMEOUT_MS (60 * 1000)
#define OPENING_LINE_MAX 64
#define SILENCE_TIMEOUT "--timeout=600"

int serve_take_turn(const struct workspace *workspace, struct budget_share *turn, struct error *err)
{
    struct budget *serving = &repository_of(workspace)->serving;

    serving->name = "turns to fetch or push";
    serving->limit = SERVING_MAX;
    return budget_take(serving, 1, turn, err);
}

void serve_refuse(struct stream *client, const char *why)
{
    AUTO_BUF struct buf packet = {0};

    push_wire_refuse(&packet, why);
    if (stream_write(client, buf_slice(&packet)) == 0)
        stream_finish(client);
}

static bool read_purpose(struct stream *client, struct buf *line)
{
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    return stream_read_line(client, line) > 0;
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

static void serve_fetch(struct workspace *workspace, const struct git_url *url,
                        enum admission admission, struct stream *client)
{
    bool is_fresh = admission == ADMIT_RECORDED && repository_of(workspace)->just_fetched;
    AUTO_FREE char *path = mirror_path(workspace, url);
    AUTO_RUN struct git_run run = {GIT_ARGS("upload-pack", "--strict", SILENCE_TIMEOUT, path),
                                   .talk = relay, .context = client};
    struct error err;

    if (is_fresh || update_on_record(workspace, url, &err) == 0)
        git_run(&run, &err);
    else
        serve_refuse(client, err.message);
}

int serve_remote(struct mcp_request *request, struct error *err)
{
    struct workspace *workspace = request->exchange->context;
    AUTO_BUF struct buf purpose = BUF_LIMITED(OPENING_LINE_MAX);
    AUTO_SHARE struct budget_share turn = {0};
    struct git_url url;
    char asked[sizeof(url.text)];
    struct stream *client;

    if (!json_copy_string(json_member(request->params, "url"), asked, sizeof(asked)))
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "url must be a short string");
    settings_refresh();
    int r = admit_count_request(workspace, err) ?: serve_take_turn(workspace, &turn, err);
    if (r < 0 || (r = admit_repository(workspace, asked, &url, err)) < 0)
        return r;

    enum admission admission = (enum admission)r;
    AUTO_JSON cJSON *answer = JSON_OF({"brokered", json_bool(admission != ADMIT_NOT)},
                                      {"address", r ? json_string(url.text) : NULL});
    json_print(&request->result, answer);
    if (admission == ADMIT_NOT || (r = mcp_accept(request, &client, err)) < 0)
        return r;
    if (!read_purpose(client, &purpose))
        return 0;
    if (slice_is(buf_slice(&purpose), "push"))
        serve_push(workspace, &url, admission, &turn, client);
    else
        serve_fetch(workspace, &url, admission, client);
    return 0;
}

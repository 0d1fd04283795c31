#include "controller/features/git/push.h"

#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/features/git/rules.h"
#include "controller/features/git/submodules.h"

void push_free(struct push *push)
{
    push_request_free(&push->request);
    mirror_close(&push->mirror);
    buf_free(&push->explanation);
    git_run_free(&push->sending);
}

int push_prepare(struct push *push, struct error *err)
{
    const struct git_url *now = &push->mirror.remote.url;

    int r = mirror_update(push->workspace, push->url, push->progress, &push->mirror, err);
    if (r < 0 || git_url_same(push->url, now))
        return r;
    if (!streq(push->url->text, repository_of(push->workspace)->url))
        return error_set(err, EPERM,
                         "%s has moved, and a push follows no redirect; use `git remote set-url` "
                         "with %s",
                         push->url->text, now->text);
    return error_set(err, EPERM,
                     "%s has moved, and a push goes only to the recorded remote; the owner can run "
                     "`berth workspace set-remote %s %s`",
                     push->url->text, push->workspace->record.name, now->text);
}

static void refuse(struct push *push, struct ref_update *update, const char *reason,
                   const struct error *why)
{
    ref_update_refuse(update, slice_of(reason));
    push->explanation.max = PUSH_EXPLANATION_MAX;
    buf_printf(&push->explanation, "%s\n", why->message);
}

/* Whether anything is still to be sent. Of an atomic push, that is all or nothing. */
static bool goes_on(struct push *push)
{
    size_t standing = 0;

    FOR_EACH_STANDING(update, &push->request)
        standing++;
    if (!push->request.is_atomic || standing == push->request.count)
        return standing > 0;
    FOR_EACH_STANDING(update, &push->request)
        ref_update_refuse(update, slice_of("atomic push failure"));
    return false;
}

static int judge_names(struct push *push, struct error *err)
{
    const cJSON *option;
    struct error why;

    cJSON_ArrayForEach(option, push->request.options)
        if (rules_check_push_option(option->valuestring, err) < 0)
            return -EPERM;
    FOR_EACH_UPDATE(update, &push->request)
        if (rules_check_ref(update->ref, &why) < 0)
            refuse(push, update, "not allowed", &why);
    return 0;
}

/* Returns 1 if the update would lose what the remote has, or 0. */
static int loses_history(const struct staging *staging, const struct ref_update *update,
                         struct error *err)
{
    AUTO_RUN struct git_run run = {
        GIT_ARGS("merge-base", "--is-ancestor", update->old_id, update->new_id),
        .repository = staging->path};

    if (!*update->new_id)
        return 1;
    if (!*update->old_id || streq(update->old_id, update->new_id))
        return 0;
    if (skip_prefix(update->ref, TAGS))
        return 1;
    return git_run(&run, err) ?: run.exit_code != 0;
}

static int judge_history(struct push *push, const struct staging *staging, struct error *err)
{
    struct error why;

    FOR_EACH_STANDING(update, &push->request) {
        int r = fiber_share() ?: loses_history(staging, update, err);

        if (r < 0)
            return error_sys(err, r, "cannot compare %s with the remote's", update->ref);
        if (!slice_is(staging_remote_id(staging, update->ref), update->old_id))
            ref_update_refuse(update, slice_of("it changed meanwhile; fetch first"));
        else if (r && rules_check_force(update->ref, &why) < 0)
            refuse(push, update, *update->new_id ? "forcing not allowed" : "deleting not allowed",
                   &why);
        else
            update->is_forced = r;
    }
    return 0;
}

/* The new ids of the standing updates, one a line. */
static void list_tips(const struct push *push, struct buf *tips)
{
    buf_clear(tips);
    FOR_EACH_STANDING(update, &push->request)
        if (*update->new_id)
            buf_printf(tips, "%s\n", update->new_id);
}

static int check_objects(struct push *push, const struct staging *staging, struct error *err)
{
    AUTO_BUF struct buf tips = {0};

    list_tips(push, &tips);
    int r = staging_check_whole(staging, buf_slice(&tips), err);
    if (r == 0 && push->means_to_force)
        r = judge_history(push, staging, err);
    if (r < 0 || !goes_on(push))
        return r;
    list_tips(push, &tips);
    return lfs_check(staging, buf_slice(&tips), &push->mirror.remote, push->lfs_supplier, err)
               ?: submodules_note_pushed(staging, push->url, buf_slice(&tips), err);
}

static int record_intent(const struct push *push, struct error *err)
{
    FOR_EACH_STANDING(update, &push->request) {
        AUTO_JSON cJSON *detail =
            JSON_OF({"remote", json_string(push->url->text)}, {"ref", json_string(update->ref)},
                    {"old", json_string(*update->old_id ? update->old_id : NULL)},
                    {"new", json_string(*update->new_id ? update->new_id : NULL)},
                    {"forced", update->is_forced ? json_bool(true) : NULL},
                    {"options", cJSON_Duplicate(push->request.options, true)});

        audit_record(&(struct audit_event){push->who, "push", &push->workspace->record,
                                           .detail = detail, .client = push->client});
    }
    int r = journal_sync(err);
    return r < 0 ? error_wrap(err, r, "nothing was pushed, since it could not be recorded") : 0;
}

/*
 * No refspec has a plus, so git itself refuses to lose anything. The lease makes an exception only
 * for the id that was judged and recorded.
 */
static char **command_line(const struct push *push)
{
    AUTO_BUF struct buf words = {0};
    const cJSON *option;

    buf_printf(&words, "git%cpush%c--porcelain%c", '\0', '\0', '\0');
    if (push->progress)
        buf_add_string(&words, slice_of("--progress"));
    if (push->request.is_atomic)
        buf_add_string(&words, slice_of("--atomic"));
    cJSON_ArrayForEach(option, push->request.options)
        buf_printf(&words, "--push-option=%s%c", option->valuestring, '\0');
    FOR_EACH_STANDING(update, &push->request)
        if (update->is_forced)
            buf_printf(&words, "--force-with-lease=%s:%s%c", update->ref, update->old_id, '\0');
    buf_printf(&words, "--%c%s%c", '\0', push->url->text, '\0');
    FOR_EACH_STANDING(update, &push->request)
        buf_printf(&words, "%s:%s%c", update->new_id, update->ref, '\0');
    return buf_to_vector(&words);
}

static int send_staged(struct push *push, const struct staging *staging, struct error *err)
{
    AUTO_FREE char **argv = command_line(push);
    AUTO_RUN struct git_run run = {(const char *const *)argv, staging->path, &push->mirror.remote,
                                   .progress = push->progress, .messages = push->messages};

    push->was_sent = true;
    int r = git_run(&run, err);
    if (r < 0)
        return error_wrap(err, r, "the push may or may not have arrived; a fetch will show");
    push_wire_read_porcelain(buf_slice(&run.output), &push->request);
    push->sending = TAKE_VALUE(run, (struct git_run){0});
    return 0;
}

int push_carry_out(struct push *push, struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;
    AUTO_STAGING struct staging staging = {0};

    int r = judge_names(push, err);
    if (r < 0 || !goes_on(push))
        return r;
    r = mirror_lock(push->workspace, &held, err) ?: staging_open(&push->mirror, &staging, err);
    r = r ?: push->take_objects(push, &staging, err) ?: check_objects(push, &staging, err);
    if (r < 0 || !goes_on(push))
        return r;
    return record_intent(push, err) ?: send_staged(push, &staging, err);
}

/* `berth setup`. */
#include "controller/backend/docker/docker_builder.h"
#include "controller/base/environment.h"
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/base/fs.h"

#include <signal.h>
#include <sys/wait.h>

#define EXIT_NOT_RUN 127

/* Any other BERTH_IMAGE is someone else's to provide. */
static bool is_ours_to_build(void)
{
    return streq(settings.backend, "docker") &&
           (streq(settings.image, DEFAULT_IMAGE) || streq(settings.image, "berth-slim"));
}

/* Not process_start: this child keeps the terminal, for progress, sudo and Ctrl-C. */
static int build_image(const struct docker_builder *builder, struct error *err)
{
    int status = 0;

    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGPIPE, SIG_DFL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        environment_take_proxy(settings.from_file);
        execvp(builder->argv[0], builder->argv);
        _exit(EXIT_NOT_RUN);
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "cannot build %s", settings.image);
    if (status != 0)
        return error_set(err, EIO,
                         "%s did not build, for the reason above; mend that and run this again. "
                         "Behind a proxy with its own authority, set BERTH_CA_FILE",
                         settings.image);
    return 0;
}

static int check_image(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *images = NULL;
    const cJSON *image;

    int r = client_call_tool(cli, "image_list", NULL, &images, err);
    cJSON_ArrayForEach(image, images)
        if (json_get_bool(image, "default", false))
            return 0;
    return r
               ?: error_set(
                      err, ENOENT,
                      "the engine lacks the image %s; `docker pull` it, or unset BERTH_IMAGE "
                      "and run this where Berth is installed or checked out, which builds one",
                      settings.image);
}

static int print_directions(const cJSON *status, const char *boundary, struct error *err)
{
    return cli_printf(err,
                      "%s\n\n"
                      "Boundary    %s\n"
                      "Input       %s\n"
                      "Output      %s\n\n"
                      "`berth connect CLIENT` prints what an MCP client needs. Any client can use "
                      "the command\n`berth stdio`, or this URL, which is a secret:\n\n"
                      "  %s\n",
                      boundary ? "Berth is ready."
                               : "Berth is set up, but a workstation does not start.",
                      boundary ?: "none was built", settings.input_dir, settings.output_dir,
                      json_get_string(status, "url"));
}

/* Where the trial fails, the owner may still choose another profile, and needs the directions. */
static int try_and_report(const struct cli *cli, const cJSON *status, struct error *err)
{
    AUTO_JSON cJSON *trial = NULL;

    int tried = client_call_tool(cli, "admin_try", NULL, &trial, err);
    return print_directions(status, json_get_string(trial, "boundary"), err) ?: tried;
}

static int run_setup(const struct cli *cli, struct error *err)
{
    AUTO_BUILDER struct docker_builder builder = {0};
    AUTO_JSON cJSON *status = NULL;

    int r = client_call_tool(cli, "controller_status", NULL, &status, err);
    /* The controller is asked first, since it best explains an engine out of reach. */
    if (r == 0 && is_ours_to_build() &&
        docker_builder_find(settings.image, NULL, &builder, IGNORE_ERROR) == 0)
        r = client_call_tool(cli, "image_list", NULL, NULL, err) ?: build_image(&builder, err);
    r = r ?: check_image(cli, err);
    r = r ?: fs_mkdirs(settings.input_dir, 0777, err) ?: fs_mkdirs(settings.output_dir, 0777, err);
    return r ?: try_and_report(cli, status, err);
}

const struct cli_verb setup_verb = {
    .name = "setup",
    .summary =
        "Build the image, start the controller, try a workstation, and say how to connect.\n"
        "Run it again after an upgrade. It builds berth-workstation or berth-slim; any other "
        "BERTH_IMAGE\nmust be on the engine already. The first run leaves the image's heavy parts "
        "to "
        "the background,\nand a second waits for them.",
    .example = "berth setup",
    .run = run_setup,
};

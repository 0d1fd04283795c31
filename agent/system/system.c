#include "agent/system/system.h"

#include "agent/methods.h"
#include "agent/provision/provision.h"
#include "agent/services/service.h"
#include "agent/system/hostname.h"
#include "agent/system/init_link.h"

#include <limits.h>
#include <sys/stat.h>

/* The image's /output leads into the home folder, which is empty when it is first mounted. */
static void make_output_folder(void)
{
    char target[PATH_MAX] = "";

    if (readlink("/output", target, sizeof(target) - 1) > 0 && target[0] == '/')
        mkdir(target, 0777);
}

void system_start(void)
{
    if (getenv(CONTROL_FD_VARIABLE)) {
        hostname_recall();
        pause_recover();
        make_output_folder();
        if (getppid() == 1) /* otherwise the home folder is that of someone else's machine */
            docker_proxy_share();
        provision_start();
    }
    init_link_start(service_observe);
    fiber_start(NULL, service_boot, NULL);
}

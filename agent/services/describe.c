#include "agent/services/describe.h"

#include "agent/exec/report.h"
#include "agent/services/service.h"
#include "agent/services/store.h"

#define SERVICES_SHOWN_MAX (2 * CONTROL_SERVICES_MAX)

static const char *state_name(const struct service *service)
{
    if (!service)
        return "stopped";
    if (service->launching)
        return "waiting";
    if (service->problem)
        return "failed";
    if (service->state == CONTROL_RUNNING && !service_is_ready(service))
        return "starting";
    return service->state == CONTROL_IDLE ? "stopped" : control_state_name(service->state);
}

static void add_definition(cJSON *entry, const struct definition *definition)
{
    report_set_command(entry, definition->command);
    if (definition->ready_port)
        json_set_int(entry, "readyPort", definition->ready_port);
}

static void add_run(cJSON *entry, const struct service *service)
{
    char id[JOB_ID_SIZE];

    json_set_string(entry, "jobId", job_id(service->job, id));
    if (service->pid > 0)
        json_set_int(entry, "pid", service->pid);
    if (service->restarts)
        json_set_int(entry, "restarts", service->restarts);
    if (service->state != CONTROL_STOPPED)
        port_watch_describe(&service->job->port_watch, entry);
    if (service->problem)
        json_set_string(entry, "reason", service->problem);
    else if (service->restarts || service->state == CONTROL_FAILED)
        json_set_format(entry, "reason", "its last run %s",
                        control_describe_end(service->wait_status));
}

cJSON *describe_service(const char *name)
{
    const struct service *service = service_find(name);
    AUTO_DEFINITION struct definition *stored = NULL;
    cJSON *entry = cJSON_CreateObject();
    struct error err;

    json_set_text(entry, "name", slice_of(name));
    json_set_string(entry, "state", state_name(service));
    if (service && service->job)
        add_run(entry, service);

    /* One that is down would next be started from its file, so that is what counts. */
    if (service && service_is_active(service)) {
        if (service->definition)
            add_definition(entry, service->definition);
    } else if (store_load(name, &stored, &err) < 0 || store_rank(name, stored, &err) < 0) {
        json_set_string(entry, "state", "invalid");
        json_set_string(entry, "reason", err.message);
    } else {
        add_definition(entry, stored);
    }
    return entry;
}

cJSON *describe_services(void)
{
    cJSON *list = cJSON_CreateArray();
    int shown = 0, not_shown = 0;
    const struct service *service;
    const cJSON *name;

    if (service_await_boot(IGNORE_ERROR) < 0)
        return list;
    AUTO_JSON cJSON *names = store_list();
    cJSON_ArrayForEach(name, names) {
        service = service_find(json_as_string(name));
        if (shown++ < SERVICES_SHOWN_MAX || (service && service_is_active(service)))
            cJSON_AddItemToArray(list, describe_service(json_as_string(name)));
        else
            not_shown++;
    }

    /* Deleting its file does not stop a service. */
    LIST_FOREACH(service, &services, link)
        if (service_is_active(service) && !store_has(service->name))
            cJSON_AddItemToArray(list, describe_service(service->name));
    if (not_shown)
        json_set_int(json_append_object(list), "notShown", not_shown);
    return list;
}

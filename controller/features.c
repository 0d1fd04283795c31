/*
 * The one list of features. Their tools, verbs and settings are listed in this order, and their
 * hooks are called in it. So fork comes before git, which clones into what is still being filled;
 * and spare before network, whose failure to set a fence it must hear of too.
 */
#include "controller/base/feature.h"

extern const struct feature doctor_feature, history_feature, ports_feature, network_feature,
    transfer_feature, tasks_feature, scratch_feature, fork_feature, gateway_feature,
    secrets_feature, git_feature, folder_feature, run_feature, import_feature, checkpoints_feature,
    dashboard_feature, metrics_feature, oauth_feature, spare_feature, parts_feature;

const struct feature *const features[FEATURES_MAX + 1] = {
    &doctor_feature,      &history_feature,   &ports_feature,   &spare_feature, &network_feature,
    &transfer_feature,    &tasks_feature,     &scratch_feature, &fork_feature,  &gateway_feature,
    &secrets_feature,     &git_feature,       &folder_feature,  &run_feature,   &import_feature,
    &checkpoints_feature, &dashboard_feature, &metrics_feature, &oauth_feature, &parts_feature,
};

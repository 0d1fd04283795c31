/*
 * What the controller asks of an agent whose workstation or sandbox was made ahead of need.
 *
 *   SPARE_PREPARE_METHOD {language}  does ahead what a first call would wait for, with that
 *                                    language's interpreter if one is named. It leaves no job.
 *                                    The result has `used` if it is a spare no longer.
 *   SPARE_TAKE_METHOD {settings, hostname}  comes before the first call. A sandbox has no params.
 *
 * A container's host name cannot be changed, so the agent replaces SPARE_HOSTNAME at each start.
 * berth/hello has `hostname` too.
 */
#pragma once

#define SPARE_PREPARE_METHOD "berth/spare/prepare"
#define SPARE_TAKE_METHOD "berth/spare/take"

#define SPARE_HOSTNAME "berth_spare" /* no workspace's has an underscore */

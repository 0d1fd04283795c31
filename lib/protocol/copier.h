/*
 * What the controller and berth-copier (init/copier/) say to each other. A back end runs that
 * program in a short-lived container of Berth's own image, with the folders of one workspace
 * (outer.h) read-only in COPIER_FROM, and those of a new one in COPIER_TO. Either may be missing.
 *
 * Both ways carry the frames of attach.h, with the types below. The controller sends a request, the
 * copier says that it is ready, and the controller tells it to go. It ends with a result or a
 * failure; or at once and in silence, when its input is closed.
 *
 * The request's `verb` is one of:
 *
 *   copy     from COPIER_FROM to COPIER_TO
 *   pack     from COPIER_FROM to an archive, less its manifest, which is sent as data
 *   unpack   from such an archive to COPIER_TO
 *
 * `fromSystem` and `toSystem` name the systems; with none, no system is read or written. With
 * `image`, the system is to have its image's files. Unless the source has those itself, `copy` and
 * `pack` take them as data, in a tar. `logins` keeps those in an archive, and `disk` is as
 * DISK_VARIABLE.
 *
 * `berth workspace save` and `load` get the same frames from the controller.
 */
#pragma once

#define COPIER_PROGRAM "/opt/berth/berth-copier"
#define COPIER_VERSION 1
#define COPIER_FROM "/from"
#define COPIER_TO "/to"
#define COPIER_MEMORY ((int64_t)512 * 1024 * 1024)
#define COPIER_FRAME_MAX ((size_t)64 * 1024)

/* What it takes to work on anybody's files, and to give that up; and to see overlayfs's marks. */
#define COPIER_CAPABILITIES                                                                        \
    "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP", "SETUID", "SETGID"
#define COPIER_CAPABILITY_FOR_MARKS "SYS_ADMIN"

/* A reason for which something was left out. */
#define COPIER_LOGIN "a login"

enum copier_frame {
    /* To the copier. */
    COPIER_REQUEST = 'q',
    COPIER_GO = 'g',

    /* Either way. To the copier, an empty one is the end. */
    COPIER_DATA = 'd',

    /* From the copier. */
    COPIER_READY = 'y',       /* {architecture, hasImage} */
    COPIER_PROGRESS = 'p',    /* words */
    COPIER_SOURCE_READ = 's', /* it has no more use for COPIER_FROM */
    COPIER_RESULT = 'r',      /* {leftOut: [{path, reason}], leftOutCount, keys?, keysCount?} */
    COPIER_FAILURE = 'f',     /* words */
};

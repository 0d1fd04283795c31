/*
 * A controller in a container has the input and output folders at other paths than the owner does
 * (HOST_INPUT_DIR, HOST_OUTPUT_DIR). These translate, and copy any other path as it is. The caller
 * frees the result.
 */
#pragma once

/* For showing only. */
char *owner_path_from_ours(const char *path);

/* For a path into the input folder that the owner may have typed. */
char *owner_path_to_ours(const char *path);

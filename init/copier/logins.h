/* What an archive must not hand on. Like lib/base/secret_file.h, this catches only accidents. */
#pragma once

#include "init/copier/entry.h"

/* Whether it is a login in the home folder, or a folder of them. This may read the file. */
bool logins_match(const struct file_entry *entry);

/* Whether it is a key in /workspace. That is the owner's work, so it is saved, but named. */
bool logins_is_project_key(const struct file_entry *entry);

/* Whether it is a file into which the owner's proxy is written, with any password that it has. */
bool logins_may_name_proxy(const struct file_entry *entry);

#define LOGINS_ADDRESS_MAX ((size_t)2048)

/* Overwrites the user and password in each proxy's address in such a file's text. */
void logins_mask_proxies(char *text, size_t len);

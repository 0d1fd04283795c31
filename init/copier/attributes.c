#include "init/copier/attributes.h"

#include "init/outer/ids.h"
#include "lib/linux/overlay_marks.h"

#include <endian.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>

uint32_t attributes_convert_id(enum part part, enum direction direction, uint32_t id)
{
    uint32_t first = part >= PART_SYSTEM ? IDS_FIRST : 0;
    uint32_t inside = direction == FROM_DISK ? id - first : id;

    return (inside < IDS_COUNT ? inside : ID_NOBODY) + (direction == TO_DISK ? first : 0);
}

void attributes_append(struct buf *list, const char *name, struct slice value)
{
    buf_add_string(list, slice_of(name));
    buf_append(list, SLICE(&value.len, sizeof(value.len)));
    buf_append(list, value);
}

bool attributes_next(struct slice *list, const char **name, struct slice *value)
{
    struct slice rest = *list, first;
    size_t len;

    if (!slice_split(&rest, '\0', &first) || rest.len < sizeof(len))
        return false;
    memcpy(&len, rest.data, sizeof(len));
    rest = slice_skip(rest, sizeof(len));
    if (len > rest.len)
        return false;
    *name = first.data;
    *value = slice_head(rest, len);
    *list = slice_skip(rest, len);
    return true;
}

static bool convert_acl(struct buf *out, enum part part, enum direction direction, struct slice acl)
{
    struct posix_acl_xattr_entry rule;
    const size_t header = sizeof(struct posix_acl_xattr_header);

    if (acl.len < header || (acl.len - header) % sizeof(rule))
        return false;
    buf_append(out, slice_head(acl, header));
    for (size_t at = header; at < acl.len; at += sizeof(rule)) {
        memcpy(&rule, acl.data + at, sizeof(rule));
        if (le16toh(rule.e_tag) == ACL_USER || le16toh(rule.e_tag) == ACL_GROUP)
            rule.e_id = htole32(attributes_convert_id(part, direction, le32toh(rule.e_id)));
        buf_append(out, SLICE(&rule, sizeof(rule)));
    }
    return true;
}

/* Revision 3 names the root for whom they count. Revision 2 means id 0. */
static bool convert_capabilities(struct buf *out, enum part part, enum direction direction,
                                 struct slice value)
{
    struct vfs_ns_cap_data data = {0};

    if (value.len != XATTR_CAPS_SZ_2 && value.len != XATTR_CAPS_SZ_3)
        return false;
    memcpy(&data, value.data, value.len);

    uint32_t root = le32toh(data.rootid);
    if (root || direction == TO_DISK)
        root = attributes_convert_id(part, direction, root);
    data.rootid = htole32(root);
    data.magic_etc = htole32((le32toh(data.magic_etc) & VFS_CAP_FLAGS_EFFECTIVE) |
                             (root ? VFS_CAP_REVISION_3 : VFS_CAP_REVISION_2));
    buf_append(out, SLICE(&data, root ? XATTR_CAPS_SZ_3 : XATTR_CAPS_SZ_2));
    return true;
}

/* A name in the same folder of the layers below, or a path from their top. */
static bool is_redirect(struct slice value)
{
    struct slice name;

    if (!slice_eat(&value, "/"))
        return entry_is_name(value);
    if (!value.len || slice_ends_with(value, "/"))
        return false;
    while (slice_split(&value, '/', &name))
        if (!entry_is_name(name))
            return false;
    return true;
}

/* Among the others, `origin` is a handle for any file of a disk. The kernel does without them. */
static bool is_mark(const char *mark, struct slice value)
{
    return (streq(mark, "opaque") && slice_is(value, "y")) ||
           (streq(mark, "metacopy") && !value.len) ||
           (streq(mark, "redirect") && is_redirect(value));
}

/* Docker's layers have the host's marks if they were made with no boundary, which a copy has. */
static bool convert_mark(struct buf *list, enum part part, const char *mark, struct slice value)
{
    AUTO_FREE char *name =
        xasprintf("%s%s", part == PART_SYSTEM ? MARKS_PRIVILEGED : MARKS_INSIDE, mark);

    if ((part != PART_SYSTEM && part != PART_DOCKER) || !is_mark(mark, value))
        return false;
    attributes_append(list, name, value);
    return true;
}

bool attributes_convert(struct buf *list, enum part part, enum direction direction,
                        const char *name, struct slice value)
{
    const char *mark = skip_prefix(name, MARKS_PRIVILEGED);
    AUTO_BUF struct buf converted = {0};
    bool is_kept = false;

    if (mark)
        return convert_mark(list, part, mark, value);
    if (streq(name, XATTR_NAME_POSIX_ACL_ACCESS) || streq(name, XATTR_NAME_POSIX_ACL_DEFAULT))
        is_kept = convert_acl(&converted, part, direction, value);
    else if (streq(name, XATTR_NAME_CAPS))
        is_kept = convert_capabilities(&converted, part, direction, value);
    else if (skip_prefix(name, XATTR_USER_PREFIX))
        is_kept = buf_append(&converted, value) == 0;
    if (is_kept)
        attributes_append(list, name, buf_slice(&converted));
    return is_kept;
}

#include "node/program/net/metadata.h"

#include "node/program/base/format.h"

static const char *const TAGS[METADATA_PART_COUNT] = {"site-to-site ", " web=", " zookeeper="};

struct metadata_value metadata_read(const struct flowring_member_status *member, enum metadata_part part) {
    const char *tag = strstr(member->metadata, TAGS[part]);
    struct metadata_value value;

    snprintf(value.text, sizeof value.text, "%s", tag != NULL ? tag + strlen(TAGS[part]) : "");
    for (size_t later = part + 1; later < METADATA_PART_COUNT; later++) {
        char *end = strstr(value.text, TAGS[later]);
        if (end != NULL)
            *end = '\0';
    }
    return value;
}

static bool publish_all(struct flowring_node *node, const struct metadata_value *values) {
    struct long_text whole = {""};

    for (size_t part = 0; part < METADATA_PART_COUNT; part++)
        if (values[part].text[0] != '\0')
            whole = text_format("%s%s%s", whole.text, TAGS[part], values[part].text);
    return flowring_set_metadata(node, whole.text, NULL) == FLOWRING_OK;
}

bool metadata_publish(struct flowring_node *node, enum metadata_part part, const char *value) {
    static struct metadata_value values[METADATA_PART_COUNT];

    snprintf(values[part].text, sizeof values[part].text, "%s", value);
    if (publish_all(node, values))
        return true;
    values[METADATA_WEB].text[0] = '\0';
    if (publish_all(node, values))
        return part != METADATA_WEB;
    values[part].text[0] = '\0';
    return false;
}

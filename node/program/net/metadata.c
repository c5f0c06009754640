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

static bool find_own(struct flowring_node *node, struct flowring_member_status *own) {
    struct flowring_node_status status = {.size = sizeof status};

    if (flowring_node_status_get(node, &status, NULL) != FLOWRING_OK)
        return false;
    for (size_t index = 0; flowring_member_status_at(node, index, own); index++)
        if (strcmp(own->id, status.id) == 0)
            return true;
    return false;
}

static bool publish_all(struct flowring_node *node, const struct metadata_value *values) {
    struct long_text whole = {""};

    for (size_t part = 0; part < METADATA_PART_COUNT; part++)
        if (values[part].text[0] != '\0')
            whole = text_format("%s%s%s", whole.text, TAGS[part], values[part].text);
    return flowring_set_metadata(node, whole.text, NULL) == FLOWRING_OK;
}

bool metadata_publish(struct flowring_node *node, enum metadata_part part, const char *value) {
    struct flowring_member_status own = {.size = sizeof own};
    struct metadata_value values[METADATA_PART_COUNT];

    if (!find_own(node, &own))
        return false;
    for (enum metadata_part each = 0; each < METADATA_PART_COUNT; each++)
        values[each] = metadata_read(&own, each);
    if (strcmp(values[part].text, value) == 0)
        return true;
    snprintf(values[part].text, sizeof values[part].text, "%s", value);
    if (publish_all(node, values))
        return true;
    values[METADATA_WEB].text[0] = '\0';
    return part != METADATA_WEB && publish_all(node, values);
}

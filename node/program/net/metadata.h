/* What a node tells the other members of its own ports. The parts share its one text of metadata. */
#pragma once

#include <flowring/flowring.h>

/* In their order in the text. Earlier releases look for the first at its start, and the last at its end. */
enum metadata_part { METADATA_SITE_TO_SITE, METADATA_WEB, METADATA_ZOOKEEPER, METADATA_PART_COUNT };

struct metadata_value {
    char text[FLOWRING_METADATA_SIZE];
};

/* Empty if the member has not published that part. */
struct metadata_value metadata_read(const struct flowring_member_status *member, enum metadata_part part);

/*
 * Replaces one part, or removes it if `value` is empty. Only the main thread may call it, for the one node of
 * the process. Where room is short the web address gives way. Returns false if the part could not be
 * published.
 */
bool metadata_publish(struct flowring_node *node, enum metadata_part part, const char *value);

/* GET /api/queues/QUEUE/flowfiles: the members' walks, merged by age. */
#include "node/program/admin/api_queues.h"
#include "node/program/admin/canvass.h"
#include "node/program/admin/reply.h"
#include "node/program/base/clock.h"

/* A list ends early, and says that there is more, rather than outgrow or outlast its client. */
#define LIST_BYTES_MAX (8 * MIB)
#define MERGE_NS_MAX (4 * SECOND_NS)

static json_t *describe_attributes(const struct flowring_flowfile *flowfile) {
    json_t *attributes = json_object();
    struct flowring_attribute attribute;

    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        json_t *name = bytes_to_json(attribute.name);
        attributes = object_with(attributes, json_string_value(name), bytes_to_json(attribute.value));
        json_decref(name);
    }
    return attributes;
}

static json_t *describe_sighting(const struct canvassed *member) {
    const struct flowring_sighting *sighting = member->sighting;
    const struct flowring_flowfile *flowfile = sighting->flowfile;
    struct flowring_slice uuid;

    /* clang-format off */
    return json_pack("{so so so so ss so so sb sb}",
        "uuid", flowring_attribute_find(flowfile, "uuid", &uuid) ? bytes_to_json(uuid) : json_null(),
        "node", text_to_json(member->id),
        "bytes", count_to_json(flowfile->size),
        "attributes", describe_attributes(flowfile),
        "stage", flowring_stage_name(sighting->stage),
        "destination", optional_text_to_json(sighting->destination),
        "age_s", count_to_json(sighting->age_ms / 1000),
        "possibly_seen", (flowfile->marks & FLOWRING_POSSIBLY_SEEN) != 0,
        "possible_duplicate", (flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE) != 0);
    /* clang-format on */
}

static struct canvassed *find_oldest(const struct canvass *canvass) {
    struct canvassed *oldest = NULL;

    ARRAY_EACH (member, &canvass->members)
        if (member->sighting != NULL &&
            (oldest == NULL || member->sighting->age_ms > oldest->sighting->age_ms))
            oldest = member;
    return oldest;
}

static json_t *merge(const struct canvass *canvass, uint64_t limit) {
    uint64_t deadline_ns = monotonic_ns() + MERGE_NS_MAX;
    json_t *flowfiles = json_array();
    size_t size = 0;

    for (struct canvassed *member; flowfiles != NULL && json_array_size(flowfiles) < limit &&
                                   (member = find_oldest(canvass)) != NULL;) {
        json_t *flowfile = describe_sighting(member);
        size += json_dumpb(flowfile, NULL, 0, JSON_FOR_OUTPUT);
        if (json_array_size(flowfiles) > 0 && (size > LIST_BYTES_MAX || monotonic_ns() > deadline_ns)) {
            json_decref(flowfile);
            break;
        }
        flowfiles = list_with(flowfiles, flowfile);
        canvassed_advance(member);
    }
    return flowfiles;
}

struct http_reply queue_list(const struct queue_request *request) {
    const char *id = api_parameter(request->api, "node");
    struct flowring_member_status member;
    uint64_t limit = LISTED_COUNT_USUAL;
    struct canvass canvass;
    json_t *reply = NULL;

    if (!api_count_parameter(request->api, "limit", &limit) || limit == 0 || limit > LISTED_COUNT_MAX)
        return reply_error(MHD_HTTP_BAD_REQUEST, "limit must be a number from 1 to %d", LISTED_COUNT_MAX);
    if (id != NULL && !member_find(request->api->node, id, &member))
        return reply_unknown_member(request->api->node, id);
    if (canvass_init(&canvass, request->api->node, request->queue, id != NULL ? member.id : NULL)) {
        canvass_browse(&canvass, NULL);
        json_t *flowfiles = merge(&canvass, limit);
        reply = json_pack("{so sb so}", "flowfiles", flowfiles, "more", find_oldest(&canvass) != NULL,
                          "unreached", canvass_describe_unreached(&canvass));
    }
    canvass_fini(&canvass);
    return reply_json(MHD_HTTP_OK, reply);
}

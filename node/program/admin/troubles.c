/*
 * What is wrong, read from the rest of the status. Each check names the node at fault, and says nothing of
 * what is merely held up. They run gravest first, and causes before their effects.
 */
#include "node/program/admin/api.h"

enum { TROUBLES_MAX = 64, JOINING_MS_MAX = 30000 };

struct diagnosis {
    const json_t *members;
    const json_t *queues;
    const json_t *processors;
    json_t *errors;
    json_t *warnings;
};

/* Each may be NULL. */
struct place {
    const char *node;
    const char *queue;
    const char *processor;
};

enum gravity { WARNING, ERROR };

static json_t *name_to_json(const char *name) {
    return optional_text_to_json(name != NULL ? name : "");
}

static void add(struct diagnosis *diagnosis, enum gravity gravity, struct place place, const char *message) {
    json_t **list = gravity == ERROR ? &diagnosis->errors : &diagnosis->warnings;

    if (json_array_size(*list) == TROUBLES_MAX)
        return;
    /* clang-format off */
    *list = list_with(*list, json_pack("{ss so so so so}",
        "severity", gravity == ERROR ? "error" : "warning",
        "message", text_to_json(message),
        "node", name_to_json(place.node),
        "queue", name_to_json(place.queue),
        "processor", name_to_json(place.processor)));
    /* clang-format on */
}

static const json_t *queue_of(const struct diagnosis *diagnosis, const json_t *processor) {
    return list_find(diagnosis->queues, "name", text_field(processor, "from"));
}

static bool is_in_touch(const struct diagnosis *diagnosis, const char *id) {
    return flag_field(list_find(diagnosis->members, "id", id), "in_touch");
}

/* ---- Members ---- */

static bool has_left_nothing(const json_t *member) {
    return field_is(member, "state", "offloaded") || field_is(member, "copy_state", "taken-over");
}

/* One that is joining, or that a new coordinator has yet to hear, is not gone. */
static bool is_gone(const json_t *member) {
    bool is_new =
        !json_is_integer(json_object_get(member, "heartbeat_age_ms")) && flag_field(member, "reachable");

    return !flag_field(member, "in_touch") && !has_left_nothing(member) && !is_new &&
           !field_is(member, "state", "connecting");
}

static uint64_t count_waiting(const json_t *member) {
    return count_field(member, "in_doubt") + count_field(member, "awaiting");
}

/* What the others have for it comes first, since a receiver that froze may have held nothing. */
static struct long_text describe_stake(const json_t *member) {
    uint64_t doubt_count = count_field(member, "in_doubt");
    uint64_t awaiting_count = count_field(member, "awaiting");
    const char *ending = (doubt_count > 0 ? doubt_count : awaiting_count) == 1 ? "s" : "";
    struct long_text stake = {""};

    if (doubt_count > 0)
        stake = text_format("; %s %s in doubt and wait%s for it", format_flowfiles(doubt_count).text,
                            doubt_count == 1 ? "is" : "are", ending);
    if (doubt_count > 0 && awaiting_count > 0)
        stake = text_format("%s, with %s more yet to be sent", stake.text, format_count(awaiting_count).text);
    else if (awaiting_count > 0)
        stake = text_format("; %s wait%s for it", format_flowfiles(awaiting_count).text, ending);
    if (!flag_field(member, "queued_is_known"))
        return text_format("%s; what it holds is unknown", stake.text);
    if (count_field(member, "queued") > 0)
        return text_format("%s; it holds %s", stake.text,
                           format_flowfiles(count_field(member, "queued")).text);
    return stake;
}

static void check_gone(struct diagnosis *diagnosis, const json_t *member) {
    const char *id = text_field(member, "id");
    bool is_noticed = field_is(member, "state", "disconnected");
    bool holds_up = count_waiting(member) + count_field(member, "queued") > 0;

    if (!is_gone(member))
        return;
    if (field_is(member, "copy_state", "taking-over")) {
        add(diagnosis, is_in_touch(diagnosis, text_field(member, "buddy")) ? WARNING : ERROR,
            (struct place){.node = id},
            text_format("%s is out of touch, and %s is to take its flowfiles over", id,
                        text_field(member, "buddy"))
                .text);
        return;
    }
    add(diagnosis, is_noticed && !holds_up ? WARNING : ERROR, (struct place){.node = id},
        text_format("%s is out of touch%s%s; bring that node back%s", id,
                    field_is(member, "state", "offloading") ? ", so its offload has stopped" : "",
                    describe_stake(member).text,
                    count_field(member, "copies") > 1
                        ? text_format(", or run flowring nodes offload %s", shell_word(id).text).text
                        : "")
            .text);
}

static void check_kept_out(struct diagnosis *diagnosis, const json_t *member) {
    const char *id = text_field(member, "id");

    if (flag_field(member, "in_touch") && field_is(member, "state", "disconnected") &&
        count_waiting(member) + count_field(member, "queued") > 0)
        add(diagnosis, WARNING, (struct place){.node = id},
            text_format("%s is disconnected%s; connect it, or offload it", id, describe_stake(member).text)
                .text);
}

static void check_joining(struct diagnosis *diagnosis, const json_t *member) {
    const char *id = text_field(member, "id");

    if (field_is(member, "state", "connecting") && *text_field(member, "note") != '\0' &&
        count_field(member, "uptime_ms") > JOINING_MS_MAX)
        add(diagnosis, WARNING, (struct place){.node = id},
            text_format("%s is still connecting: %s", id, text_field(member, "note")).text);
}

/* Servers start one after another, so a node that is young says nothing of them. */
static void check_zookeeper(struct diagnosis *diagnosis, const json_t *view) {
    const json_t *own = list_find(diagnosis->members, "id", text_field(view, "node"));
    const json_t *zookeeper = json_object_get(view, "zookeeper");

    if ((field_is(zookeeper, "state", "degraded") || field_is(zookeeper, "state", "halted")) &&
        count_field(own, "uptime_ms") > JOINING_MS_MAX)
        add(diagnosis, WARNING, (struct place){0}, text_field(zookeeper, "summary"));
}

static struct long_text quote_trouble(const json_t *member) {
    return text_format("%s: %s", text_field(member, "id"), text_field(member, "trouble"));
}

/* The library's line may be one member's trouble, which is then listed with that member. */
static bool is_a_members(const struct diagnosis *diagnosis, const char *trouble) {
    JSON_EACH (member, diagnosis->members)
        if (strcmp(quote_trouble(member).text, trouble) == 0)
            return true;
    return false;
}

static void check_cluster(struct diagnosis *diagnosis, const struct flowring_node_status *status) {
    const struct place here = {.node = status->id};

    if (status->state == FLOWRING_REMOVED)
        add(diagnosis, ERROR, here,
            "this node was removed from the cluster; ask another, or restart it to rejoin");
    else if (status->trouble[0] != '\0' && !is_a_members(diagnosis, status->trouble))
        add(diagnosis, ERROR, (struct place){0}, status->trouble);
    JSON_EACH (member, diagnosis->members)
        check_gone(diagnosis, member);
    JSON_EACH (member, diagnosis->members)
        if (*text_field(member, "trouble") != '\0' && flag_field(member, "in_touch"))
            add(diagnosis, ERROR, (struct place){.node = text_field(member, "id")},
                quote_trouble(member).text);
    if (status->disk_full)
        add(diagnosis, ERROR, here,
            "this node's disk is full, so it accepts no flowfiles; free some space there");
    if (status->state == FLOWRING_DISCONNECTED && list_find(diagnosis->members, "state", "connected") == NULL)
        add(diagnosis, ERROR, here,
            text_format("no node is connected, so nothing flows; run flowring nodes connect %s",
                        shell_word(status->id).text)
                .text);
    else if (status->primary_id[0] == '\0')
        add(diagnosis, ERROR, (struct place){0}, "there is no primary, so primary-only sources are paused");
    JSON_EACH (member, diagnosis->members) {
        check_kept_out(diagnosis, member);
        check_joining(diagnosis, member);
    }
}

/* ---- Processors ---- */

static bool is_full_on(const struct diagnosis *diagnosis, const char *queue, const char *id) {
    const json_t *shares = json_object_get(list_find(diagnosis->queues, "name", queue), "nodes");
    return flag_field(list_find(shares, "id", id), "back_pressure");
}

static bool is_held_up(const struct diagnosis *diagnosis, const json_t *processor, const char *id) {
    JSON_EACH (queue, json_object_get(processor, "to"))
        if (is_full_on(diagnosis, json_string_value(queue), id))
            return true;
    return is_full_on(diagnosis, text_field(processor, "failure"), id);
}

static struct long_text describe_backlog(const json_t *queue, const json_t *share) {
    uint64_t count = count_field(share, "queued") - count_field(share, "outbound");

    return count == 0 ? (struct long_text){""}
                      : text_format(", with %s of %s there", format_flowfiles(count).text,
                                    text_field(queue, "name"));
}

static void check_on_node(struct diagnosis *diagnosis, const json_t *processor, const json_t *on_node) {
    const struct place place = {text_field(on_node, "id"), text_field(processor, "from"),
                                text_field(processor, "name")};
    const json_t *queue = queue_of(diagnosis, processor);
    const json_t *share = list_find(json_object_get(queue, "nodes"), "id", place.node);
    struct formatted time = format_seconds(count_field(on_node, "trouble_s"));
    enum gravity gravity = flag_field(share, "back_pressure") ? ERROR : WARNING;

    if (field_is(on_node, "state", "hung"))
        add(diagnosis, ERROR, place,
            text_format("the processor %s has hung on %s for %s%s; see what it waits for on that node",
                        place.processor, place.node, time.text, describe_backlog(queue, share).text)
                .text);
    else if (field_is(on_node, "state", "failing"))
        add(diagnosis, gravity, place,
            text_format("the processor %s has been failing on %s for %s: %s", place.processor, place.node,
                        time.text, text_field(on_node, "last_error"))
                .text);
    else if (field_is(on_node, "state", "running") && count_field(share, "stalled_s") > 0 &&
             !flag_field(processor, "paused") && !is_held_up(diagnosis, processor, place.node))
        add(diagnosis, gravity, place,
            text_format(
                "the processor %s has finished nothing on %s for %s%s; see whether it hangs on that node",
                place.processor, place.node, format_seconds(count_field(share, "stalled_s")).text,
                describe_backlog(queue, share).text)
                .text);
}

static void check_paused(struct diagnosis *diagnosis, const json_t *processor) {
    const struct place place = {NULL, text_field(processor, "from"), text_field(processor, "name")};

    if (flag_field(processor, "paused") && flag_field(queue_of(diagnosis, processor), "back_pressure"))
        add(diagnosis, WARNING, place,
            text_format(
                "the processor %s is paused, and its queue %s is full; run flowring processors resume %s",
                place.processor, place.queue, shell_word(place.processor).text)
                .text);
}

/* ---- Failure queues ---- */

static const char *find_full_node(const json_t *queue) {
    JSON_EACH (share, json_object_get(queue, "nodes"))
        if (flag_field(share, "back_pressure"))
            return text_field(share, "id");
    return NULL;
}

/* The queue that its flowfiles came from, or NULL if they come from several. */
static const char *find_origin(const struct diagnosis *diagnosis, const json_t *queue) {
    const char *origin = NULL;

    JSON_EACH (name, json_object_get(queue, "failure_of")) {
        const char *from =
            text_field(list_find(diagnosis->processors, "name", json_string_value(name)), "from");
        if (origin != NULL && strcmp(origin, from) != 0)
            return NULL;
        origin = from;
    }
    return origin;
}

/* What a processor of the flow takes from one is being dealt with, until it fills up. */
static void check_failure_queue(struct diagnosis *diagnosis, const json_t *queue) {
    const struct place place = {find_full_node(queue), text_field(queue, "name"),
                                json_string_value(json_array_get(json_object_get(queue, "failure_of"), 0))};
    uint64_t count = count_field(queue, "queued");

    if (place.processor == NULL || count == 0 ||
        (place.node == NULL && list_find(diagnosis->processors, "from", place.queue) != NULL))
        return;
    struct long_text name = shell_word(place.queue);
    const char *origin = find_origin(diagnosis, queue);
    struct long_text retry =
        origin != NULL
            ? text_format("try again with flowring queues move %s %s", name.text, shell_word(origin).text)
            : text_format("route each back by its failure.processor, since several processors share it");
    struct long_text remedy =
        text_format("see why with flowring queues list %s, then %s, or give up with flowring queues purge %s",
                    name.text, retry.text, name.text);
    if (place.node != NULL)
        add(diagnosis, ERROR, place,
            text_format("the failure queue %s is full on %s, so %s can set no more aside; %s", place.queue,
                        place.node, place.processor, remedy.text)
                .text);
    else
        add(diagnosis, WARNING, place,
            text_format("%s %s in the failure queue %s; %s", format_flowfiles(count).text,
                        count == 1 ? "is" : "are", place.queue, remedy.text)
                .text);
}

/* A full failure queue stops its processor, but one with flowfiles in it is what a failing processor leaves.
 */
static void check_flow(struct diagnosis *diagnosis) {
    JSON_EACH (queue, diagnosis->queues)
        if (flag_field(queue, "back_pressure"))
            check_failure_queue(diagnosis, queue);
    JSON_EACH (processor, diagnosis->processors) {
        JSON_EACH (on_node, json_object_get(processor, "nodes"))
            check_on_node(diagnosis, processor, on_node);
        check_paused(diagnosis, processor);
    }
    JSON_EACH (queue, diagnosis->queues)
        if (!flag_field(queue, "back_pressure"))
            check_failure_queue(diagnosis, queue);
}

json_t *describe_troubles(const json_t *view, const struct flowring_node_status *status, const char *stop) {
    struct diagnosis diagnosis = {json_object_get(view, "nodes"), json_object_get(view, "queues"),
                                  json_object_get(view, "processors"), json_array(), json_array()};

    if (stop != NULL) {
        add(&diagnosis, ERROR, (struct place){.node = status->id}, stop);
    } else {
        check_cluster(&diagnosis, status);
        check_flow(&diagnosis);
        check_zookeeper(&diagnosis, view);
    }
    if (json_array_extend(diagnosis.errors, diagnosis.warnings) != 0) {
        json_decref(diagnosis.errors);
        diagnosis.errors = NULL;
    }
    json_decref(diagnosis.warnings);
    return diagnosis.errors;
}

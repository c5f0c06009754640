#include "node/program/cli/manage/status_text.h"

#include "node/program/cli/manage/table.h"

#include <inttypes.h>

enum { BULLETINS_SHOWN = 10, TROUBLES_SHOWN = 5 };

/* ---- Rates ---- */

const json_t *status_member(const json_t *status, const char *id) {
    return list_find(json_object_get(status, "nodes"), "id", id);
}

/* A takeover is an offload that goes on without its member. */
const char *member_label(const json_t *member) {
    bool seems_present =
        field_is(member, "state", "connected") ||
        (field_is(member, "state", "offloading") && !field_is(member, "copy_state", "taking-over"));

    return seems_present && json_is_false(json_object_get(member, "in_touch")) ? "out of touch"
                                                                               : text_field(member, "state");
}

/*
 * A member's own clock times its counts, so a late heartbeat distorts nothing. It sends one soon after any
 * change, so no news means no work. Without memory, or across a restart, there is no rate.
 */
static void add_rate(json_t *member, const json_t *before, const char *count, const char *rate) {
    if (count_field(member, "uptime_ms") < count_field(before, "uptime_ms") ||
        count_field(member, count) < count_field(before, count))
        return;
    uint64_t elapsed_ms = count_field(member, "uptime_ms") - count_field(before, "uptime_ms");
    uint64_t growth = count_field(member, count) - count_field(before, count);
    (void)json_object_set_new(
        member, rate, count_to_json(elapsed_ms > 0 ? (growth * 1000 + elapsed_ms / 2) / elapsed_ms : 0));
}

void status_add_rates(json_t *status, const json_t *before) {
    const json_t *members = json_object_get(status, "nodes");

    for (size_t index = 0; index < json_array_size(members); index++) {
        json_t *member = json_array_get(members, index);
        const json_t *earlier = status_member(before, text_field(member, "id"));
        if (count_field(earlier, "uptime_ms") == 0 || strcmp(member_label(member), "connected") != 0)
            continue;
        add_rate(member, earlier, "put", "put_rate");
        add_rate(member, earlier, "acked", "acked_rate");
    }
}

/* ---- Cells ---- */

/* A count that is only the last one stored is not shown as if it were right. */
static struct formatted held_of(const json_t *member, const char *field) {
    if (json_is_false(json_object_get(member, "queued_is_known")))
        return (struct formatted){"unknown"};
    return (strcmp(field, "queued") == 0 ? count_of : bytes_of)(member, field);
}

static struct formatted label_of(const json_t *member, const char *field) {
    struct formatted label;

    (void)field;
    snprintf(label.text, sizeof label.text, "%s", member_label(member));
    return label;
}

static struct formatted roles_of(const json_t *member, const char *field) {
    bool is_primary = json_is_true(json_object_get(member, field));

    if (json_is_true(json_object_get(member, "coordinator")))
        return is_primary ? (struct formatted){"primary, coordinator"} : (struct formatted){"coordinator"};
    return is_primary ? (struct formatted){"primary"} : (struct formatted){"-"};
}

static struct formatted heartbeat_of(const json_t *member, const char *field) {
    uint64_t age_ms = count_field(member, field);
    struct formatted result = {"unknown"};

    if (!json_is_integer(json_object_get(member, field)))
        return result;
    if (age_ms < 60 * 1000)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " s ago", age_ms / 1000);
    else
        snprintf(result.text, sizeof result.text, "%.27s ago", format_duration(age_ms * MILLISECOND_NS).text);
    return result;
}

/* Rounded down, so that 100% always means back pressure. */
static struct formatted percentage_of(const json_t *queue, const char *field) {
    double percent = MIN(100 * json_number_value(json_object_get(queue, field)), 9999);
    struct formatted result;

    snprintf(result.text, sizeof result.text, "%d%%", (int)MAX(percent, 0));
    return result;
}

static struct formatted pressure_of(const json_t *queue, const char *field) {
    return json_is_true(json_object_get(queue, field)) ? (struct formatted){"yes"} : (struct formatted){"no"};
}

/* A node of an earlier release does not say. */
static bool keeps_copy(const json_t *member) {
    const char *state = text_field(member, "copy_state");
    return *state != '\0' && strcmp(state, "off") != 0;
}

static bool has_zone(const json_t *member) {
    return keeps_copy(member) && *text_field(member, "zone") != '\0';
}

static bool holds_any(const json_t *queue) {
    return count_field(queue, "queued") > 0;
}

/* clang-format off */
#define MEMBER_COLUMNS                               \
    {"NODE", "id", NULL, -1, 0, NULL},               \
    {"STATE", "state", label_of, -12, 0, NULL},      \
    {"ROLES", "primary", roles_of, -20, 3, NULL},    \
    {"QUEUED", "queued", held_of, 9, 0, NULL},       \
    {"BYTES", "queued_bytes", held_of, 9, 4, NULL},  \
    {"COPY", "copy_state", NULL, -7, 3, keeps_copy}, \
    {"BUDDY", "buddy", NULL, -1, 5, keeps_copy},     \
    {"ZONE", "zone", NULL, -1, 6, has_zone}

static const struct column STILL_COLUMNS[] = {
    MEMBER_COLUMNS,
    {"ADDRESS", "address", NULL, -1, 6, NULL},
    {"VERSION", "version", NULL, -1, 7, NULL},
    {"HEARTBEAT", "heartbeat_age_ms", heartbeat_of, -1, 5, NULL},
    {NULL},
};

static const struct column LIVE_COLUMNS[] = {
    MEMBER_COLUMNS,
    {"PUT/S", "put_rate", count_of, 7, 2, NULL},
    {"ACKED/S", "acked_rate", count_of, 7, 1, NULL},
    {"HEARTBEAT", "heartbeat_age_ms", heartbeat_of, -1, 5, NULL},
    {"VERSION", "version", NULL, -1, 6, NULL},
    {NULL},
};

static const struct column QUEUE_COLUMNS[] = {
    {"QUEUE", "name", NULL, -1, 0, NULL},
    {"STRATEGY", "strategy", NULL, -1, 3, NULL},
    {"QUEUED", "queued", count_of, 9, 0, NULL},
    {"BYTES", "queued_bytes", bytes_of, 9, 2, NULL},
    {"FULLEST", "fullness", percentage_of, 1, 0, NULL},
    {"BACK PRESSURE", "back_pressure", pressure_of, -1, 1, NULL},
    {"OLDEST", "oldest_age_s", seconds_of, 1, 4, holds_any},
    {NULL},
};
/* clang-format on */

/* ---- The whole ---- */

static void print_stranded(FILE *stream, const json_t *member) {
    struct long_text way_out = {"is offloaded"};

    if (count_field(member, "copies") > 1)
        way_out = text_format("%s takes its second copy over", text_field(member, "buddy"));
    print_line(stream, "%s flowfiles (%s) are stranded on %s until it returns or %s",
               format_count(count_field(member, "stranded")).text,
               format_bytes(count_field(member, "stranded_bytes")).text, text_field(member, "id"),
               way_out.text);
}

static void print_remarks(FILE *stream, const json_t *members) {
    for (size_t index = 0, printed = 0; index < json_array_size(members); index++) {
        const json_t *member = json_array_get(members, index);
        const char *id = text_field(member, "id");
        const char *note = text_field(member, "note");
        uint64_t stranded = count_field(member, "stranded");
        const char *trouble = text_field(member, "trouble");
        /* Of a node that is alone, the first line has said all. */
        const char *copy_note = json_array_size(members) > 1 ? text_field(member, "copy_note") : "";
        bool is_unknown = json_is_false(json_object_get(member, "queued_is_known"));

        if ((*note != '\0' || *trouble != '\0' || *copy_note != '\0' || stranded > 0 || is_unknown) &&
            printed++ == 0)
            fputc('\n', stream);
        if (*note != '\0')
            print_line(stream, "%s is %s: %s", id, member_label(member), note);
        if (*trouble != '\0')
            print_line(stream, "%s is in trouble: %s", id, trouble);
        if (*copy_note != '\0')
            print_line(stream, "The second copy of %s is %s: %s", id, text_field(member, "copy_state"),
                       copy_note);
        if (is_unknown)
            print_line(stream, "What %s holds is unknown, as no running member saw it end", id);
        else if (stranded > 0)
            print_stranded(stream, member);
    }
}

/* ---- Links ---- */

static struct formatted kind_of(const json_t *link) {
    struct formatted kind;

    snprintf(kind.text, sizeof kind.text, "%.8s%s", text_field(link, "link"),
             json_is_true(json_object_get(link, "encrypted")) ? " with TLS" : "");
    return kind;
}

/* Returns what all of the cluster's working links run on, "" if there are none, or "several". */
static struct formatted common_kind(const json_t *members) {
    struct formatted common = {""};

    for (size_t index = 0; index < json_array_size(members); index++) {
        const json_t *links = json_object_get(json_array_get(members, index), "links");
        for (size_t at = 0; at < json_array_size(links); at++) {
            struct formatted kind = kind_of(json_array_get(links, at));
            if (*kind.text != '\0' && strcmp(kind.text, common.text) != 0)
                common = *common.text == '\0' ? kind : (struct formatted){"several"};
        }
    }
    return common;
}

static void print_links_of(FILE *stream, const json_t *member, bool names_each) {
    const json_t *links = json_object_get(member, "links");
    struct long_text named = {""};

    for (size_t index = 0; index < json_array_size(links); index++) {
        const json_t *link = json_array_get(links, index);
        if (*text_field(link, "refusal") != '\0')
            print_line(stream, "%s cannot link to %s: %s", text_field(member, "id"), text_field(link, "peer"),
                       text_field(link, "refusal"));
        else if (names_each)
            named = text_format("%s%s to %s%s on %s", named.text, *named.text != '\0' ? "," : "",
                                json_is_true(json_object_get(link, "carries_copy")) ? "its buddy " : "",
                                text_field(link, "peer"), kind_of(link).text);
    }
    if (*named.text != '\0')
        print_line(stream, "%s links%s", text_field(member, "id"), named.text);
}

static void print_links(FILE *stream, const json_t *members) {
    struct formatted kind = common_kind(members);
    bool is_mixed = strcmp(kind.text, "several") == 0;

    if (*kind.text != '\0')
        fputc('\n', stream);
    if (*kind.text != '\0' && !is_mixed)
        print_line(stream, "Links run on %s.", kind.text);
    for (size_t index = 0; index < json_array_size(members); index++)
        print_links_of(stream, json_array_get(members, index), is_mixed);
}

static void print_bulletins(FILE *stream, const json_t *bulletins) {
    size_t count = json_array_size(bulletins);

    if (count > BULLETINS_SHOWN)
        fprintf(stream, "\nThe latest %d of %zu bulletins (--json gives all):\n", BULLETINS_SHOWN, count);
    else if (count > 0)
        fprintf(stream, "\nBulletins:\n");
    for (size_t index = count - MIN(count, BULLETINS_SHOWN); index < count; index++) {
        const json_t *bulletin = json_array_get(bulletins, index);
        print_line(stream, "  %s  %s: %s", text_field(bulletin, "time"), text_field(bulletin, "node"),
                   text_field(bulletin, "message"));
    }
}

/* A node of an earlier release gives only the first. */
static void print_troubles(FILE *stream, const json_t *status) {
    const json_t *troubles = json_object_get(status, "troubles");
    size_t count = json_array_size(troubles);

    if (*text_field(status, "trouble") != '\0')
        print_line(stream, "Trouble: %s", text_field(status, "trouble"));
    for (size_t index = 1; index < MIN(count, TROUBLES_SHOWN); index++)
        print_line(stream, "Also: %s", text_field(json_array_get(troubles, index), "message"));
    if (count > TROUBLES_SHOWN)
        print_line(stream, "And %zu more, which --json gives.", count - TROUBLES_SHOWN);
}

void status_print_queues(FILE *stream, const json_t *status, size_t width) {
    table_print(stream, QUEUE_COLUMNS, json_object_get(status, "queues"), width);
}

void status_print(FILE *stream, const json_t *status, size_t width, bool is_live) {
    uint64_t flow_version = count_field(status, "flow_version");
    const json_t *queues = json_object_get(status, "queues");
    const json_t *zookeeper = json_object_get(status, "zookeeper");
    const json_t *one_copy = json_object_get(status, "one_copy");

    print_troubles(stream, status);
    if (json_is_object(one_copy))
        print_line(stream, "%s", text_field(one_copy, "summary"));
    if (flow_version > 0)
        print_line(stream, "As %s sees it, with flow version %" PRIu64 ":", text_field(status, "node"),
                   flow_version);
    else
        print_line(stream, "As %s sees it, with no flow yet:", text_field(status, "node"));
    fputc('\n', stream);
    table_print(stream, is_live ? LIVE_COLUMNS : STILL_COLUMNS, json_object_get(status, "nodes"), width);
    print_remarks(stream, json_object_get(status, "nodes"));
    print_links(stream, json_object_get(status, "nodes"));
    if (json_is_object(zookeeper)) {
        fputc('\n', stream);
        print_line(stream, "%s", text_field(zookeeper, "summary"));
    }
    if (json_array_size(queues) > 0) {
        fputc('\n', stream);
        status_print_queues(stream, status, width);
    }
    print_bulletins(stream, json_object_get(status, "bulletins"));
}

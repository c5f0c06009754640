#include "node/program/admin/canvass.h"

#include "transport/base/threads.h"

enum { NAMED_COUNT_MAX = 4 };

static bool has_handed_all_on(const struct flowring_member_status *member) {
    return member->state == FLOWRING_OFFLOADED || member->copy_state == FLOWRING_COPY_TAKEN_OVER;
}

bool canvass_init(struct canvass *canvass, struct flowring_node *node, const char *queue, const char *only) {
    struct flowring_member_status member = {.size = sizeof member};

    *canvass = (struct canvass){.node = node};
    snprintf(canvass->queue, sizeof canvass->queue, "%s", queue);
    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++) {
        struct canvassed asked = {.canvass = canvass};
        if ((only != NULL && strcmp(member.id, only) != 0) ||
            (has_handed_all_on(&member) && !member.in_touch))
            continue;
        memcpy(asked.id, member.id, sizeof asked.id);
        if (!ARRAY_APPEND(&canvass->members, asked))
            return false;
    }
    return true;
}

void canvass_fini(struct canvass *canvass) {
    ARRAY_EACH (member, &canvass->members)
        flowring_browser_destroy(member->browser);
    ARRAY_FINI(&canvass->members);
}

static void note_answer(struct canvassed *member, enum flowring_status status) {
    member->is_unreached = status != FLOWRING_OK && status != FLOWRING_END;
}

static void *ask_one(void *argument) {
    struct canvassed *member = argument;

    note_answer(member, member->canvass->question(member, member->canvass->context));
    return NULL;
}

void canvass_ask(struct canvass *canvass, canvass_question *question, const void *context) {
    canvass->question = question;
    canvass->context = context;
    ARRAY_EACH (member, &canvass->members) {
        bool is_due = !member->is_unreached;
        member->has_thread = is_due && thread_spawn(&member->thread, ask_one, member, "canvass") == 0;
        if (is_due && !member->has_thread)
            ask_one(member);
    }
    ARRAY_EACH (member, &canvass->members)
        if (member->has_thread)
            pthread_join(member->thread, NULL);
}

/* ---- Browsing ---- */

static enum flowring_status fetch_next(struct canvassed *member) {
    member->sighting = NULL;
    return flowring_browser_next(member->browser, &member->sighting, MEMBER_TIMEOUT_MS, &member->error);
}

static enum flowring_status begin_walk(struct canvassed *member, const void *uuid) {
    enum flowring_status status = flowring_browse(member->canvass->node, member->id, member->canvass->queue,
                                                  uuid, &member->browser, &member->error);
    return status == FLOWRING_OK ? fetch_next(member) : status;
}

void canvass_browse(struct canvass *canvass, const char *uuid) {
    canvass_ask(canvass, begin_walk, uuid);
}

void canvassed_advance(struct canvassed *member) {
    note_answer(member, fetch_next(member));
}

/* ---- Those that were not reached ---- */

static struct long_text explain_absence(const struct canvassed *member) {
    struct flowring_share_status share = {.size = sizeof share};

    for (size_t index = 0; flowring_share_status_at(member->canvass->node, member->id, index, &share);
         index++)
        if (strcmp(share.queue, member->canvass->queue) == 0)
            return text_format("%s (it last held %s of this queue)", member->error.message,
                               format_flowfiles(share.queued_count + share.outbound_count).text);
    return text_format("%s (what it holds of this queue is unknown)", member->error.message);
}

json_t *canvass_describe_unreached(const struct canvass *canvass) {
    json_t *unreached = json_array();

    ARRAY_EACH (member, &canvass->members)
        if (member->is_unreached)
            unreached = list_with(unreached, json_pack("{so so}", "node", text_to_json(member->id), "reason",
                                                       text_to_json(explain_absence(member).text)));
    return unreached;
}

json_t *describe_out_of_touch(struct flowring_node *node) {
    struct flowring_member_status member = {.size = sizeof member};
    json_t *unreached = json_array();

    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++)
        if (!member.in_touch && !has_handed_all_on(&member))
            unreached = list_with(unreached, json_pack("{so ss}", "node", text_to_json(member.id), "reason",
                                                       "it is not running, or does not answer"));
    return unreached;
}

struct long_text unreached_to_text(const json_t *unreached) {
    size_t count = json_array_size(unreached);
    struct long_text clauses = {""};

    for (size_t index = 0; index < MIN(count, NAMED_COUNT_MAX); index++) {
        const json_t *member = json_array_get(unreached, index);
        clauses = text_format("%s; %s was not reached: %s", clauses.text, text_field(member, "node"),
                              text_field(member, "reason"));
    }
    return count > NAMED_COUNT_MAX
               ? text_format("%s; nor were %zu more nodes", clauses.text, count - NAMED_COUNT_MAX)
               : clauses;
}

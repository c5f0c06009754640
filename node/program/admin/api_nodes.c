/* POST /api/nodes/ID/ACTION */
#include "node/program/admin/ensemble_monitor.h"
#include "node/program/admin/reply.h"

static const struct action {
    const char *name;
    enum flowring_action action;
} ACTIONS[] = {
    {"disconnect", FLOWRING_ACTION_DISCONNECT},
    {"connect", FLOWRING_ACTION_CONNECT},
    {"offload", FLOWRING_ACTION_OFFLOAD},
    {"remove", FLOWRING_ACTION_REMOVE},
    {NULL, 0},
};

static bool is_spelt(const char *id, const char *spelling) {
    json_t *text = text_to_json(id);
    bool is_same = text != NULL && strcmp(json_string_value(text), spelling) == 0;

    json_decref(text);
    return is_same;
}

bool member_find(struct flowring_node *node, const char *id, struct flowring_member_status *member) {
    member->size = sizeof *member;
    for (size_t index = 0; flowring_member_status_at(node, index, member); index++)
        if (strcmp(member->id, id) == 0)
            return true;
    for (size_t index = 0; flowring_member_status_at(node, index, member); index++)
        if (is_spelt(member->id, id))
            return true;
    *member = (struct flowring_member_status){0};
    return false;
}

static struct quorum_loss loss_of(struct flowring_node *node, const char *id) {
    struct quorum quorum;

    ensemble_monitor_refresh(node, &quorum);
    return quorum_loss(&quorum, id);
}

static struct long_text describe_loss(const struct quorum_loss *loss) {
    return text_format("%s%s", loss->text.message,
                       loss->has_server ? "; to replace the server, start a node with its zookeeper-id" : "");
}

/* The status cannot tell, since a short takeover may have ended, and its member gone, before it is read. */
static bool awaits_takeover(const struct flowring_error *outcome) {
    return ends_with(outcome->message, ", and is removed once that is done");
}

static struct http_reply act(struct flowring_node *node, const char *id, enum flowring_action action) {
    struct flowring_member_status member;
    struct flowring_error outcome;
    bool is_removal = action == FLOWRING_ACTION_REMOVE || action == FLOWRING_ACTION_FORCE_REMOVE;
    struct quorum_loss loss = is_removal ? loss_of(node, id) : (struct quorum_loss){0};
    bool was_member = member_find(node, id, &member);

    if (loss.halts && was_member && action == FLOWRING_ACTION_REMOVE)
        return reply_error(
            MHD_HTTP_CONFLICT,
            "removing %s would halt ZooKeeper: %s; first bring back or add another server, or use --force",
            id, loss.text.message);
    enum flowring_status status = flowring_member_act(node, id, action, COORDINATOR_TIMEOUT_MS, &outcome);
    if (status == FLOWRING_INVALID && !member_find(node, id, &member))
        return reply_unknown_member(node, id);
    if (status != FLOWRING_OK)
        return reply_not_done(status, &outcome);

    /* Of a member that is gone, only the row from before can say what it held. */
    bool remains = !is_removal && member_find(node, id, &member);
    bool is_pending = is_removal && awaits_takeover(&outcome);
    bool strands = remains ? member_is_stranded(&member) : is_removal && was_member && !is_pending;
    enum flowring_node_state state = remains ? member.state : FLOWRING_REMOVED;
    struct long_text loss_note = describe_loss(&loss);
    struct long_text message =
        text_format("%s%s%s", outcome.message, *loss_note.text != '\0' ? "; " : "", loss_note.text);

    /* clang-format off */
    return reply_json(MHD_HTTP_OK, json_pack("{so ss so so sb so so}",
        "id", text_to_json(id),
        "state", flowring_node_state_name(is_pending ? FLOWRING_OFFLOADING : state),
        "stranded", count_to_json(strands ? member.held_count : 0),
        "stranded_bytes", count_to_json(strands ? member.held_bytes : 0),
        "stranded_is_known", !strands || member.held_is_known,
        "zookeeper_note", optional_text_to_json(loss_note.text),
        "message", text_to_json(message.text)));
    /* clang-format on */
}

/* A takeover that has begun may be stuck, and a second order then gives it up. */
static bool would_be_taken_over(struct flowring_node *node, const struct flowring_member_status *member) {
    struct flowring_member_status other = {.size = sizeof other};
    bool has_buddy = false, has_destination = false;

    for (size_t index = 0; flowring_member_status_at(node, index, &other); index++) {
        if (!other.in_touch || strcmp(other.id, member->id) == 0)
            continue;
        has_buddy |= strcmp(other.id, member->buddy) == 0;
        has_destination |= other.state == FLOWRING_CONNECTED && !other.send_only;
    }
    return member->copy_state == FLOWRING_COPY_WHOLE && has_buddy && has_destination;
}

static struct http_reply check_stranding(const struct api_request *request,
                                         const struct flowring_member_status *member) {
    uint64_t agreed_count = UINT64_MAX;

    if (!api_count_parameter(request, "strand", &agreed_count) ||
        (!request->force && api_parameter(request, "strand") != NULL))
        return reply_error(MHD_HTTP_BAD_REQUEST,
                           "strand is a number of flowfiles, and only for a forced removal");
    if (member->held_count <= agreed_count || member->state == FLOWRING_OFFLOADED ||
        would_be_taken_over(request->node, member))
        return HTTP_GO_ON;
    struct long_text error =
        text_format("removing %s would now strand %s, and not %s; offload it, or agree to that many",
                    member->id, format_flowfiles(member->held_count).text, format_count(agreed_count).text);
    return reply_json(MHD_HTTP_CONFLICT, json_pack("{so so}", "error", text_to_json(error.text), "stranded",
                                                   count_to_json(member->held_count)));
}

struct http_reply api_act(const struct api_request *request) {
    const char *slash = strrchr(request->subpath, '/');
    const struct action *action = ACTIONS;

    while (action->name != NULL && (slash == NULL || strcmp(action->name, slash + 1) != 0))
        action++;
    if (action->name == NULL)
        return reply_error(MHD_HTTP_NOT_FOUND, "there is no such action; use /api/nodes/ID/ACTION with "
                                               "disconnect, connect, offload or remove");
    if (request->force && action->action != FLOWRING_ACTION_REMOVE)
        return reply_error(MHD_HTTP_BAD_REQUEST, "%s cannot be forced; leave force out", action->name);

    struct long_text id = text_format("%.*s", (int)(slash - request->subpath), request->subpath);
    struct flowring_member_status member;
    bool is_known = member_find(request->node, id.text, &member);
    if (!is_known && strlen(id.text) > FLOWRING_NAME_BYTES_MAX)
        return reply_error(MHD_HTTP_NOT_FOUND, "no member has so long an id; the status lists them");
    struct http_reply refusal = check_stranding(request, &member);
    if (refusal.status != 0)
        return refusal;
    return act(request->node, is_known ? member.id : id.text,
               request->force ? FLOWRING_ACTION_FORCE_REMOVE : action->action);
}

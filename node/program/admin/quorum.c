#include "node/program/admin/quorum.h"

#include "node/program/base/json.h"

static struct quorum_tally tally_of(unsigned voter_count, unsigned serving_count) {
    unsigned needed_count = voter_count / 2 + 1;
    enum quorum_state state = serving_count < needed_count  ? QUORUM_HALTED
                              : serving_count < voter_count ? QUORUM_DEGRADED
                                                            : QUORUM_HEALTHY;

    return (struct quorum_tally){state, voter_count, serving_count, needed_count,
                                 serving_count - MIN(serving_count, needed_count)};
}

/* A leader's own count is the better one: a node may have been given only some of the servers. */
struct quorum_tally quorum_tally(const struct quorum *quorum) {
    const struct quorum_server *leader = NULL;
    unsigned voter_count = 0, serving_count = 0;
    bool is_known = quorum->count > 0, is_stopping = false;

    for (const struct quorum_server *server = quorum->servers; server < quorum->servers + quorum->count;
         server++) {
        voter_count += !server->is_observer;
        serving_count += !server->is_observer && server_mode_serves(server->probe.mode);
        is_known &= server->probe.mode != SERVER_UNKNOWN;
        is_stopping |= server->probe.mode == SERVER_STOPPING;
        if (server->told_voter_count > 0)
            leader = server;
    }
    struct quorum_tally tally = leader != NULL && !is_stopping
                                    ? tally_of(leader->told_voter_count, leader->told_serving_count)
                                    : tally_of(voter_count, serving_count);
    if (!is_known || tally.voter_count == 0)
        tally.state = QUORUM_UNKNOWN;
    /* A server serves only as part of a quorum, though this node may not reach all of it. */
    else if (tally.state == QUORUM_HALTED && tally.serving_count > 0 && !is_stopping)
        tally.state = QUORUM_DEGRADED;
    return tally;
}

/* ---- In words ---- */

PRINTF_LIKE(2) static void append(struct failure *text, const char *format, ...) {
    size_t size = strlen(text->message);
    va_list values;

    va_start(values, format);
    vsnprintf(text->message + size, sizeof text->message - size, format, values);
    va_end(values);
}

static void append_tally(struct failure *text, struct quorum_tally tally) {
    append(text, "%u of %u servers serving, so ", tally.serving_count, tally.voter_count);
    if (tally.state == QUORUM_HALTED)
        append(text, "elections and primary-only sources are halted until %u %s", tally.needed_count,
               tally.needed_count == 1 ? "serves" : "serve");
    else if (tally.spare_count == 0)
        append(text, "one %sfailure halts the ensemble", tally.state == QUORUM_DEGRADED ? "more " : "");
    else
        append(text, "the ensemble can lose %u%s", tally.spare_count,
               tally.state == QUORUM_DEGRADED ? " more" : "");
}

struct failure quorum_summary(const struct quorum *quorum) {
    struct quorum_tally tally = quorum_tally(quorum);
    struct failure text = {""};

    if (tally.state == QUORUM_UNKNOWN)
        return (struct failure){"ZooKeeper has not said how many of its servers serve"};
    append(&text, "ZooKeeper has ");
    append_tally(&text, tally);
    for (const struct quorum_server *server = quorum->servers; server < quorum->servers + quorum->count;
         server++)
        if (!server_mode_serves(server->probe.mode))
            append(&text, "; %s:%u%s%s: %s", server->target.host, server->target.port,
                   *server->node != '\0' ? " of " : "", server->node, server_mode_name(server->probe.mode));
    return text;
}

/* During an election none serves, but all that run are about to. */
static bool is_running_voter(const struct quorum_server *server) {
    return !server->is_observer &&
           (server_mode_serves(server->probe.mode) || server->probe.mode == SERVER_WITHOUT_QUORUM);
}

struct quorum_loss quorum_loss(const struct quorum *quorum, const char *node_id) {
    struct quorum_tally now = quorum_tally(quorum);
    const struct quorum_server *lost = NULL;
    struct quorum_loss loss = {0};
    unsigned running_count = 0;

    for (const struct quorum_server *server = quorum->servers; server < quorum->servers + quorum->count;
         server++) {
        running_count += is_running_voter(server);
        if (strcmp(server->node, node_id) == 0 && *node_id != '\0')
            lost = server;
    }
    if (lost == NULL) {
        if (now.state == QUORUM_DEGRADED)
            loss.text = quorum_summary(quorum);
        return loss;
    }
    struct quorum_tally after =
        tally_of(now.voter_count, MAX(running_count, now.serving_count) - is_running_voter(lost));
    loss.has_server = true;
    loss.halts = is_running_voter(lost) && after.state == QUORUM_HALTED;
    append(&loss.text, "without its server %s:%u, ZooKeeper has ", lost->target.host, lost->target.port);
    append_tally(&loss.text, after);
    return loss;
}

/* ---- As JSON ---- */

static json_t *describe_server(const struct quorum_server *server) {
    /* clang-format off */
    return json_pack("{so so ss sb sb so}",
        "address", json_sprintf("%s:%u", server->target.host, server->target.port),
        "node", optional_text_to_json(server->node),
        "mode", server_mode_name(server->probe.mode),
        "serving", server_mode_serves(server->probe.mode),
        "votes", !server->is_observer,
        "note", optional_text_to_json(server->probe.fault));
    /* clang-format on */
}

json_t *quorum_to_json(const struct quorum *quorum) {
    static const char *const STATES[] = {"unknown", "healthy", "degraded", "halted"};
    struct quorum_tally tally = quorum_tally(quorum);

    if (quorum->count == 0)
        return json_null();
    json_t *servers = json_array();
    for (size_t index = 0; index < quorum->count; index++)
        servers = list_with(servers, describe_server(&quorum->servers[index]));

    /* clang-format off */
    return json_pack("{ss so so so so so so}",
        "state", STATES[tally.state],
        "voters", count_to_json(tally.voter_count),
        "serving", count_to_json(tally.serving_count),
        "needed", count_to_json(tally.needed_count),
        "spare", count_to_json(tally.spare_count),
        "summary", text_to_json(quorum_summary(quorum).message),
        "servers", servers);
    /* clang-format on */
}

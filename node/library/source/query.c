/*
 * Restores a source's ledger from the members, when the provider has lost it or gone back in time.
 *
 * Every member journals the latest ledger that it has seen, and the primary tells the others of its writes a
 * moment later. So whichever node is primary can tell that the provider's is behind. It then asks every
 * member, waits for those that are absent, and writes back the latest. Meanwhile nobody settles a prepared
 * commit.
 *
 *     primary                                     each other member
 *     QUERY     "below serial 41 is in doubt" -->
 *                                             <--  REPLY    its receipts, and its ledger if that is later
 *     writes the latest, as serial 42
 *     TELL      the ledger                    -->
 *                                             <--  NEED     from one that has commits to settle, until then
 *
 * A member remembers a ledger before it releases what that covers. So the latest that all of them remember
 * includes every commit that anybody has released, and no other has happened. Where that cannot be shown, the
 * ledger is written as stale, and what its source puts is marked until it has caught up.
 */
#include "node/library/source/commit.h"

#define REPEAT_NS (200 * MILLISECOND_NS)
#define TIMEOUT_NS (2 * SECOND_NS)
#define TOLD_BYTES_PER_REPEAT (16 * KIB) /* A larger ledger is told less often. */

/* The relay drops what comes in a burst, so large ledgers are told in turn, at 10 MB a second together. */
#define LARGE_LEDGER_BYTES (64 * KIB)
enum { LARGE_LEDGER_NS_PER_BYTE = 100 };

/* A member that stalls meanwhile misses some all the same, so they are told again, ever more rarely. */
#define RETELL_PAUSE_NS (5 * SECOND_NS)
enum { RETELL_PAUSE_FACTOR = 4 };

/* The values are on the wire. A kind that is not known is passed over. */
enum ledger_message_kind { LEDGER_TELL = 1, LEDGER_QUERY = 2, LEDGER_REPLY = 3, LEDGER_NEED = 4 };

struct ledger_message {
    uint64_t kind;
    char key[NAME_SIZE];
    uint64_t query_number;
    uint64_t serial_min;
    uint64_t remembered_serial;
    struct member_report report;
    struct flowring_slice ledger; /* May be empty. */
};

static struct member_report own_report(const struct source *source) {
    const struct prepared_commit *last = LIST_LAST(&source->undecided, struct prepared_commit, entry);
    uint64_t receipt = remembered_receipt(source);
    return (struct member_report){.store_id = source->sources->store->journal.store_id,
                                  .receipt = receipt,
                                  .kept_through = last != NULL ? last->number : receipt};
}

/* ---- Messages ---- */

static void send_message(struct source *source, const char *node_id, enum ledger_message_kind kind,
                         uint64_t query_number, bool has_ledger) {
    struct member_report own = own_report(source);
    struct encoder body = {0};
    encode_number(&body, kind);
    encode_name(&body, source->key);
    encode_number(&body, query_number);
    encode_number(&body, source->serial_min);
    encode_number(&body, remembered_ledger(source).serial);
    encode_id(&body, own.store_id);
    encode_number(&body, own.receipt);
    encode_number(&body, own.kept_through);
    encode_slice(&body, has_ledger ? remembered_bytes(source) : (struct flowring_slice){NULL, 0});

    struct relayed_message relayed = {.body = encoder_slice(&body)};
    name_copy(relayed.node_id, node_id);
    if (!body.failed)
        relay_queue_add(&source->sources->outgoing, &relayed);
    encoder_fini(&body);
    runtime_wake(source->sources->store->runtime);
}

static bool read_message(const struct relayed_message *relayed, struct ledger_message *message) {
    struct decoder body = decoder_of(relayed->body);
    message->kind = decode_number(&body);
    decode_name(&body, message->key);
    message->query_number = decode_number(&body);
    message->serial_min = decode_number(&body);
    message->remembered_serial = decode_number(&body);
    name_copy(message->report.node_id, relayed->node_id);
    message->report.store_id = decode_id(&body);
    message->report.receipt = decode_number(&body);
    message->report.kept_through = decode_number(&body);
    message->ledger = decode_slice(&body);
    return !body.failed && message->key[0] != '\0';
}

/* ---- Asking ---- */

static const struct member_report *reply_from(const struct ledger_query *query, const char *node_id) {
    ARRAY_EACH (reply, &query->replies)
        if (strcmp(reply->node_id, node_id) == 0)
            return reply;
    return NULL;
}

/* Without memory it is as if the reply were lost. */
static void add_reply(struct ledger_query *query, const struct member_report *report) {
    if (reply_from(query, report->node_id) == NULL && query->replies.count <= MEMBER_COUNT_MAX)
        (void)ARRAY_APPEND(&query->replies, *report);
}

/* Nobody is expected to bring such a member back, so it is not waited for. */
static bool is_taken_over(const struct peer *peer) {
    return peer->member.plan.takeover != FLOWRING_TAKEOVER_NONE;
}

/* The next member after `peer`, or after NULL the first, that has yet to reply. */
static const struct peer *next_silent(const struct source *source, const struct peer *peer) {
    const struct balancer *balancer = source->sources->balancer;
    if (!source->sources->cluster.can_query)
        return NULL;
    for (size_t i = peer != NULL ? (size_t)(peer - balancer->peers) + 1 : 0; i < balancer->peer_count; i++)
        if (!balancer->peers[i].is_self && !is_taken_over(&balancer->peers[i]) &&
            reply_from(&source->query, balancer->peers[i].member.id) == NULL)
            return &balancer->peers[i];
    return NULL;
}

void query_close(struct source *source) {
    ARRAY_FINI(&source->query.replies);
    source->query = (struct ledger_query){0};
}

void query_open(struct source *source, uint64_t now_ns) {
    const struct sources *sources = source->sources;
    query_close(source);
    source->query =
        (struct ledger_query){.number = checksum(&sources->epoch, sizeof sources->epoch, now_ns) | 1,
                              .term = sources->term,
                              .opened_ns = now_ns};
    source->message_ns = 0;
    runtime_wake(sources->store->runtime);
}

bool query_is_open(const struct source *source) {
    return source->query.number != 0 && source->query.term == source->sources->term;
}

bool query_is_answered(const struct source *source) {
    return next_silent(source, NULL) == NULL;
}

static bool describe_wait(const struct source *source, struct flowring_error *text) {
    const struct peer *silent = query_is_open(source) ? next_silent(source, NULL) : NULL;
    if (silent == NULL || source->sources->store->runtime->now_ns < source->query.opened_ns + TIMEOUT_NS)
        return false;
    error_write(text,
                "the source \"%.40s\" waits for %.40s, which may know a newer position than the election "
                "provider has kept; start that node, or give up on it by forcing its removal",
                source->key, silent->member.id);
    return true;
}

bool sources_describe_wait(const struct sources *sources, struct flowring_error *text) {
    LIST_EACH (source, &sources->all, struct source, entry)
        if (describe_wait(source, text))
            return true;
    return false;
}

static void ask(struct source *source) {
    struct flowring_error wait;
    for (const struct peer *peer = NULL; (peer = next_silent(source, peer)) != NULL;)
        send_message(source, peer->member.id, LEDGER_QUERY, source->query.number, false);
    if (!source->query.was_reported && (source->query.was_reported = describe_wait(source, &wait)))
        RUNTIME_BULLETIN(source->sources->store->runtime, "%s", wait.message);
}

static bool takes_turn_to_tell(struct source *source) {
    struct sources *sources = source->sources;
    struct runtime *runtime = sources->store->runtime;
    if (source->bytes.size <= LARGE_LEDGER_BYTES)
        return true;
    if (!runtime_reached(runtime, sources->large_tell_ns))
        return false;
    sources->large_tell_ns = runtime->now_ns + source->bytes.size * LARGE_LEDGER_NS_PER_BYTE;
    return true;
}

static void tell(struct source *source) {
    struct runtime *runtime = source->sources->store->runtime;
    send_message(source, "", LEDGER_TELL, 0, true);
    source->message_ns += remembered_bytes(source).size / TOLD_BYTES_PER_REPEAT * REPEAT_NS;
    source->retell_pause_ns =
        source->is_news ? RETELL_PAUSE_NS : RETELL_PAUSE_FACTOR * source->retell_pause_ns;
    source->retell_ns =
        source->bytes.size > LARGE_LEDGER_BYTES ? runtime->now_ns + source->retell_pause_ns : 0;
    source->is_news = false;
}

void query_step(struct source *source) {
    const struct sources *sources = source->sources;
    struct runtime *runtime = sources->store->runtime;
    bool asks = query_is_open(source);
    bool needs = source->is_in_doubt && !sources->is_primary && !list_is_empty(&source->undecided);
    bool retells = source->retell_ns != 0 && sources->is_primary && source_is_loaded(source) &&
                   runtime_reached(runtime, source->retell_ns);
    if (!(asks || needs || source->is_news || retells) || !runtime_reached(runtime, source->message_ns) ||
        !(asks || needs || takes_turn_to_tell(source)))
        return;
    source->message_ns = runtime->now_ns + REPEAT_NS;
    if (asks)
        ask(source);
    else if (needs)
        send_message(source, "", LEDGER_NEED, 0, true);
    else
        tell(source);
    runtime_wake_at(runtime, source->message_ns);
}

/* ---- Hearing ---- */

/* A provider call that is under way may still release commits, by what the provider held before its loss. */
static void hear(struct source *source, const struct ledger_message *message) {
    struct sources *sources = source->sources;
    struct ledger ledger;
    uint64_t remembered_serial = remembered_ledger(source).serial;
    bool is_reply = message->kind == LEDGER_REPLY && query_is_open(source) &&
                    message->query_number == source->query.number;
    if (ledger_parse(message->ledger, &ledger, NULL) == FLOWRING_OK && ledger.serial > remembered_serial &&
        (is_reply || store_has_room(sources->store, ROOM_FOR_COMMIT, message->ledger.size)))
        remember_ledger(source, message->ledger, ledger.serial);
    source->serial_min = MAX(source->serial_min, message->serial_min);

    if (is_reply)
        add_reply(&source->query, &message->report);
    else if (message->kind == LEDGER_QUERY && !source->has_call)
        send_message(source, message->report.node_id, LEDGER_REPLY, message->query_number,
                     remembered_serial > message->remembered_serial);
    else if (message->kind == LEDGER_TELL && remembered_serial > message->remembered_serial &&
             !sources->is_primary)
        send_message(source, message->report.node_id, LEDGER_TELL, 0, true);
    else if (message->kind == LEDGER_NEED && sources->is_primary)
        source->is_wanted = true;
}

void sources_hear(struct sources *sources, const struct relayed_message *relayed) {
    struct ledger_message message;
    struct source *source = read_message(relayed, &message) ? source_named(sources, message.key) : NULL;
    if (source != NULL)
        hear(source, &message);
}

/* ---- Concluding ---- */

static const struct member_report *reply_of_store(const struct ledger_query *query,
                                                  struct flowring_id store_id) {
    ARRAY_EACH (reply, &query->replies)
        if (id_equal(reply->store_id, store_id))
            return reply;
    return NULL;
}

/* Not if a member, going by the provider's ledger, may have dropped what the later one covers. */
static bool may_replace(const struct source *source, const struct ledger *later) {
    const struct ledger *held = &source->ledger;
    if (source->version == 0)
        return true;
    if (later->serial <= held->serial || !ledger_covers(later, held, sources_retired(source->sources)))
        return false;
    ARRAY_EACH (reply, &source->query.replies)
        if (ledger_receipt(later, reply->store_id) >
            MAX(reply->kept_through, ledger_receipt(held, reply->store_id)))
            return false;
    return true;
}

static bool is_surely_latest(const struct source *source, const struct ledger *ledger) {
    const struct ledger_query *query = &source->query;
    const struct cluster_view *cluster = &source->sources->cluster;
    const struct balancer *balancer = source->sources->balancer;
    if (!cluster->can_query || cluster->has_lost_member)
        return false;
    for (size_t i = 0; i < balancer->peer_count; i++)
        if (is_taken_over(&balancer->peers[i]))
            return false;
    ARRAY_EACH (reply, &query->replies)
        if (reply->receipt > ledger_receipt(ledger, reply->store_id))
            return false;
    struct decoder receipts = decoder_of(ledger->receipts);
    for (struct receipt receipt; ledger_next_receipt(&receipts, &receipt);) {
        const struct member_report *writer = reply_of_store(query, receipt.store_id);
        if (writer == NULL || writer->kept_through < receipt.commit_number)
            return false;
    }
    return true;
}

struct ledger query_conclude(struct source *source) {
    struct runtime *runtime = source->sources->store->runtime;
    struct member_report own = own_report(source);
    struct ledger remembered = remembered_ledger(source);
    add_reply(&source->query, &own);
    bool restores = remembered_bytes(source).size > 0 && may_replace(source, &remembered);
    struct ledger ledger = restores ? remembered : source->ledger;

    if (!is_surely_latest(source, &ledger)) {
        ledger.is_stale = true;
        RUNTIME_BULLETIN(
            runtime,
            "the cluster state \"%s\" has vanished or gone back in time, and the latest that the "
            "members know may not be the last; until its source has caught up, what that reads is "
            "marked as a possible duplicate",
            source->key);
    } else if (restores) {
        RUNTIME_BULLETIN(
            runtime,
            "the cluster state \"%s\" has vanished or gone back in time, and is restored from the "
            "members; nothing is read twice",
            source->key);
    }
    ledger.serial = MAX(ledger.serial, source->serial_min);
    ledger.restoration = source->sources->cluster.restoration;
    query_close(source);
    return ledger;
}

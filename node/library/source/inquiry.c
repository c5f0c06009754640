/*
 * Restores a source's ledger from the members, when the provider has lost it or gone back in time.
 *
 * Every member journals the latest ledger that it has seen, and the primary tells the others of its writes a
 * moment later. So whichever node is primary can tell that the provider's is behind. It then asks every
 * member, waits for those that are absent, and writes back the latest. Meanwhile nobody settles a prepared
 * commit.
 *
 *     primary                                     each other member
 *     ASK       "below serial 41 is in doubt" -->
 *                                             <--  ANSWER   its receipts, and its ledger if that is later
 *     writes the latest, as serial 42
 *     TELL      the ledger                    -->
 *                                             <--  NEED     from one that has commits to settle, until then
 *
 * A member remembers a ledger before it releases what that covers. So the latest that all of them remember
 * includes every commit that anybody has released, and no other has happened. Where that cannot be shown, the
 * ledger is written as stale, and what its source puts is marked until it has caught up.
 */
#include "node/library/source/commit.h"

#include "transport/base/checksum.h"

#include <stdlib.h>

#define REPEAT_NS (200 * MILLISECOND_NS)
#define TIMEOUT_NS (2 * SECOND_NS)
#define TOLD_BYTES_PER_REPEAT (16 * KIB) /* A larger ledger is told less often. */

/* The values are on the wire. A kind that is not known is passed over. */
enum letter_kind { LETTER_TELL = 1, LETTER_ASK = 2, LETTER_ANSWER = 3, LETTER_NEED = 4 };

/* What every letter says of its sender. */
struct witness {
    char node_id[NAME_SIZE];
    struct flowring_id store_id;
    uint64_t receipt; /* The latest of its own that it has seen land. */
    uint64_t vouched; /* It has dropped no commit that a receipt up to this could name. */
};

struct testimony {
    uint64_t kind;
    char key[NAME_SIZE];
    uint64_t inquiry_number;
    uint64_t serial_min;
    uint64_t remembered_serial;
    struct witness witness;
    struct flowring_slice ledger; /* May be empty. */
};

static struct witness own_witness(const struct source *source) {
    const struct prepared_commit *last = LIST_LAST(&source->undecided, struct prepared_commit, entry);
    uint64_t receipt = remembered_receipt(source);
    return (struct witness){.store_id = source->sources->store->journal.store_id,
                            .receipt = receipt,
                            .vouched = last != NULL ? last->number : receipt};
}

/* ---- Letters ---- */

static void send_letter(struct source *source, const char *node_id, enum letter_kind kind,
                        uint64_t inquiry_number, bool has_ledger) {
    struct witness own = own_witness(source);
    struct encoder body = {0};
    encode_number(&body, kind);
    encode_name(&body, source->key);
    encode_number(&body, inquiry_number);
    encode_number(&body, source->serial_min);
    encode_number(&body, remembered_ledger(source).serial);
    encode_id(&body, own.store_id);
    encode_number(&body, own.receipt);
    encode_number(&body, own.vouched);
    encode_slice(&body, has_ledger ? remembered_bytes(source) : (struct flowring_slice){NULL, 0});

    struct letter letter = {.body = encoder_slice(&body)};
    name_copy(letter.node_id, node_id);
    if (!body.failed)
        mail_add(&source->sources->mail, &letter);
    encoder_fini(&body);
    runtime_wake(source->sources->store->runtime);
}

static bool read_letter(const struct letter *letter, struct testimony *testimony) {
    struct decoder body = decoder_of(letter->body);
    testimony->kind = decode_number(&body);
    decode_name(&body, testimony->key);
    testimony->inquiry_number = decode_number(&body);
    testimony->serial_min = decode_number(&body);
    testimony->remembered_serial = decode_number(&body);
    name_copy(testimony->witness.node_id, letter->node_id);
    testimony->witness.store_id = decode_id(&body);
    testimony->witness.receipt = decode_number(&body);
    testimony->witness.vouched = decode_number(&body);
    testimony->ledger = decode_slice(&body);
    return !body.failed && testimony->key[0] != '\0';
}

/* ---- Asking ---- */

static const struct witness *witness_named(const struct inquiry *inquiry, const char *node_id) {
    for (size_t i = 0; i < inquiry->witness_count; i++)
        if (strcmp(inquiry->witnesses[i].node_id, node_id) == 0)
            return &inquiry->witnesses[i];
    return NULL;
}

/* Without memory it is as if the answer were lost. */
static void add_witness(struct inquiry *inquiry, const struct witness *witness) {
    if (witness_named(inquiry, witness->node_id) != NULL || inquiry->witness_count > MEMBER_COUNT_MAX)
        return;
    struct witness *witnesses =
        reallocarray(inquiry->witnesses, inquiry->witness_count + 1, sizeof *witnesses);
    if (witnesses == NULL)
        return;
    inquiry->witnesses = witnesses;
    witnesses[inquiry->witness_count++] = *witness;
}

/* The next member after `peer`, or after NULL the first, that has yet to answer. */
static const struct peer *next_silent(const struct source *source, const struct peer *peer) {
    const struct balancer *balancer = source->sources->balancer;
    if (!source->sources->cluster.can_inquire)
        return NULL;
    for (size_t i = peer != NULL ? (size_t)(peer - balancer->peers) + 1 : 0; i < balancer->peer_count; i++)
        if (!balancer->peers[i].is_self &&
            witness_named(&source->inquiry, balancer->peers[i].member.id) == NULL)
            return &balancer->peers[i];
    return NULL;
}

void inquiry_close(struct source *source) {
    free(source->inquiry.witnesses);
    source->inquiry = (struct inquiry){0};
}

void inquiry_open(struct source *source, uint64_t now_ns) {
    const struct sources *sources = source->sources;
    inquiry_close(source);
    source->inquiry = (struct inquiry){.number = checksum(&sources->epoch, sizeof sources->epoch, now_ns) | 1,
                                       .term = sources->term,
                                       .opened_ns = now_ns};
    source->letter_ns = 0;
    runtime_wake(sources->store->runtime);
}

bool inquiry_is_open(const struct source *source) {
    return source->inquiry.number != 0 && source->inquiry.term == source->sources->term;
}

bool inquiry_is_answered(const struct source *source) {
    return next_silent(source, NULL) == NULL;
}

static bool describe_wait(const struct source *source, struct flowring_error *text) {
    const struct peer *silent = inquiry_is_open(source) ? next_silent(source, NULL) : NULL;
    if (silent == NULL || source->sources->store->runtime->now_ns < source->inquiry.opened_ns + TIMEOUT_NS)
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
        send_letter(source, peer->member.id, LETTER_ASK, source->inquiry.number, false);
    if (!source->inquiry.was_reported && (source->inquiry.was_reported = describe_wait(source, &wait)))
        RUNTIME_BULLETIN(source->sources->store->runtime, "%s", wait.message);
}

void inquiry_step(struct source *source) {
    const struct sources *sources = source->sources;
    struct runtime *runtime = sources->store->runtime;
    bool asks = inquiry_is_open(source);
    bool needs = source->is_in_doubt && !sources->is_primary && !list_is_empty(&source->undecided);
    if (!(asks || needs || source->is_news) || !runtime_reached(runtime, source->letter_ns))
        return;
    source->letter_ns = runtime->now_ns + REPEAT_NS;
    if (asks) {
        ask(source);
    } else if (needs) {
        send_letter(source, "", LETTER_NEED, 0, true);
    } else {
        send_letter(source, "", LETTER_TELL, 0, true);
        source->letter_ns += remembered_bytes(source).size / TOLD_BYTES_PER_REPEAT * REPEAT_NS;
        source->is_news = false;
    }
    runtime_wake_at(runtime, source->letter_ns);
}

/* ---- Hearing ---- */

/* A provider call that is under way may still release commits, by what the provider held before its loss. */
static void hear(struct source *source, const struct testimony *testimony) {
    struct sources *sources = source->sources;
    struct ledger ledger;
    uint64_t remembered_serial = remembered_ledger(source).serial;
    bool is_answer = testimony->kind == LETTER_ANSWER && inquiry_is_open(source) &&
                     testimony->inquiry_number == source->inquiry.number;
    if (ledger_parse(testimony->ledger, &ledger, NULL) == FLOWRING_OK && ledger.serial > remembered_serial &&
        (is_answer || store_has_room(sources->store, ROOM_FOR_COMMIT, testimony->ledger.size)))
        remember_ledger(source, testimony->ledger, ledger.serial);
    source->serial_min = MAX(source->serial_min, testimony->serial_min);

    if (is_answer)
        add_witness(&source->inquiry, &testimony->witness);
    else if (testimony->kind == LETTER_ASK && !source->has_call)
        send_letter(source, testimony->witness.node_id, LETTER_ANSWER, testimony->inquiry_number,
                    remembered_serial > testimony->remembered_serial);
    else if (testimony->kind == LETTER_TELL && remembered_serial > testimony->remembered_serial &&
             !sources->is_primary)
        send_letter(source, testimony->witness.node_id, LETTER_TELL, 0, true);
    else if (testimony->kind == LETTER_NEED && sources->is_primary)
        source->is_wanted = true;
}

void sources_hear(struct sources *sources, const struct letter *letter) {
    struct testimony testimony;
    struct source *source = read_letter(letter, &testimony) ? source_named(sources, testimony.key) : NULL;
    if (source != NULL)
        hear(source, &testimony);
}

/* ---- The verdict ---- */

static const struct witness *witness_with(const struct inquiry *inquiry, struct flowring_id store_id) {
    for (size_t i = 0; i < inquiry->witness_count; i++)
        if (id_equal(inquiry->witnesses[i].store_id, store_id))
            return &inquiry->witnesses[i];
    return NULL;
}

/* A member that was not yet in doubt may have dropped, by the provider's ledger, what the later one covers.
 */
static bool may_replace(const struct source *source, const struct ledger *later) {
    const struct ledger *held = &source->ledger;
    if (source->version == 0)
        return true;
    if (later->serial <= held->serial || !ledger_covers(later, held, sources_retired(source->sources)))
        return false;
    for (size_t i = 0; i < source->inquiry.witness_count; i++) {
        const struct witness *witness = &source->inquiry.witnesses[i];
        if (ledger_receipt(later, witness->store_id) >
            MAX(witness->vouched, ledger_receipt(held, witness->store_id)))
            return false;
    }
    return true;
}

static bool is_surely_latest(const struct source *source, const struct ledger *ledger) {
    const struct inquiry *inquiry = &source->inquiry;
    const struct cluster_view *cluster = &source->sources->cluster;
    if (!cluster->can_inquire || cluster->has_lost_witness)
        return false;
    for (size_t i = 0; i < inquiry->witness_count; i++)
        if (inquiry->witnesses[i].receipt > ledger_receipt(ledger, inquiry->witnesses[i].store_id))
            return false;
    struct decoder receipts = decoder_of(ledger->receipts);
    for (struct receipt_line receipt; ledger_next_receipt(&receipts, &receipt);) {
        const struct witness *writer = witness_with(inquiry, receipt.store_id);
        if (writer == NULL || writer->vouched < receipt.commit_number)
            return false;
    }
    return true;
}

struct ledger inquiry_conclude(struct source *source) {
    struct runtime *runtime = source->sources->store->runtime;
    struct witness own = own_witness(source);
    struct ledger remembered = remembered_ledger(source);
    add_witness(&source->inquiry, &own);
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
    inquiry_close(source);
    return ledger;
}

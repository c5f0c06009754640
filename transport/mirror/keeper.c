#include "transport/mirror/keeper.h"

#include "transport/base/backoff.h"

#include <errno.h>
#include <stdio.h>

#define ERASE_PAUSE_NS_MIN (100 * MILLISECOND_NS)
#define ERASE_PAUSE_NS_MAX (600 * SECOND_NS)
#define UNSENT_BYTES_MAX (4 * MIB)

struct kept_mirror {
    struct list entry;
    struct link *link; /* May be NULL. */
    enum { SURVEYING, OFFERED, RECEIVING, GIVING_BACK, FINISHED } phase;
    bool was_filled_in_this_run;
    struct receiver receiver;
    struct reader reader;
    size_t given_count; /* Of the mirror's segments. */
    uint64_t given_offset;
    bool is_erasing;
    uint64_t erase_ns, erase_pause_ns;
};

static const char *id_of(const struct kept_mirror *kept) {
    return kept->receiver.mirror.node_id;
}

static bool is_busy(const struct kept_mirror *kept) {
    return receiver_is_busy(&kept->receiver) || kept->reader.request.pending;
}

static struct kept_mirror *find(const struct keeper *keeper, const char *node_id) {
    LIST_EACH (kept, &keeper->mirrors, struct kept_mirror, entry)
        if (strcmp(id_of(kept), node_id) == 0)
            return kept;
    return NULL;
}

/* A node of this release has an id that will do as a name, but a peer is not trusted with a path. */
static struct kept_mirror *find_or_add(struct keeper *keeper, const char *node_id) {
    const struct journal *journal = &keeper->network->store->journal;
    char name[sizeof MIRRORS_NAME + NAME_SIZE];
    struct kept_mirror *kept = find(keeper, node_id);
    if (kept != NULL || !name_is_valid(node_id) || !name_will_do_for_a_file(node_id) ||
        (kept = runtime_allocate(journal->runtime, sizeof *kept)) == NULL)
        return kept;
    struct mirror *mirror = &kept->receiver.mirror;
    (void)snprintf(name, sizeof name, MIRRORS_NAME "/%s", node_id);
    if (!mirror_init(mirror, journal, name, node_id)) {
        free(kept);
        return NULL;
    }
    mirror->reserved_bytes = KEEPER_RESERVED_SEGMENT_COUNT * journal->config.segment_bytes;
    mirror->tight_bytes = KEEPER_TIGHT_SEGMENT_COUNT * journal->config.segment_bytes;
    kept->receiver.runtime = journal->runtime;
    list_append(&keeper->mirrors, &kept->entry);
    return kept;
}

static void hang_up(struct kept_mirror *kept) {
    link_destroy(kept->link);
    kept->link = NULL;
    reader_cancel(&kept->reader);
}

static void destroy(struct kept_mirror *kept) {
    hang_up(kept);
    (void)io_await(kept->receiver.runtime->io, &kept->reader.request);
    receiver_fini(&kept->receiver);
    list_remove(&kept->entry);
    free(kept);
}

/* ---- A link ---- */

/* The owner hangs up once it has heard. */
static void report_failure(struct kept_mirror *kept, int result) {
    MIRROR_SEND(kept->link, MIRROR_FAILURE, .failure = {(uint64_t)-result});
    kept->phase = FINISHED;
}

/* Without syncs, a power loss may have torn any segment, and nothing tells that from a restart. */
static void offer(struct kept_mirror *kept) {
    struct mirror_state state = kept->receiver.state;
    if (!kept->receiver.mirror.is_synced && !kept->was_filled_in_this_run)
        state.condition = MIN(state.condition, MIRROR_SUSPECT);
    mirror_state_send(kept->link, &state);
    kept->phase = OFFERED;
}

static void tell_news(struct kept_mirror *kept) {
    struct receiver *receiver = &kept->receiver;
    const struct mirror *mirror = &receiver->mirror;
    receiver->has_news = false;
    if (receiver->request.result < 0)
        report_failure(kept, receiver->request.result);
    else if (kept->phase == SURVEYING)
        offer(kept);
    else
        MIRROR_SEND(kept->link, MIRROR_ACK,
                    .ack = {mirror->lsn, receiver->stored.head, receiver->stored.background, mirror->is_whole,
                            mirror->is_tight});
}

static void begin_giving_back(struct kept_mirror *kept, uint64_t first_number) {
    const struct mirror *mirror = &kept->receiver.mirror;
    kept->phase = GIVING_BACK;
    kept->given_count = kept->given_offset = 0;
    while (kept->given_count < mirror->numbers.count &&
           mirror->numbers.items[kept->given_count] < first_number)
        kept->given_count++;
    chunk_send(kept->link, chunk_to_begin(mirror->directory_id, mirror->segment_bytes));
}

/* Whole files go, since only a recovery could tell what in them still counts. */
static void give_back(struct kept_mirror *kept) {
    const struct mirror *mirror = &kept->receiver.mirror;
    struct chunk chunk;
    if (reader_has_result(&kept->reader)) {
        int result = reader_take(&kept->reader, &chunk);
        if (result < 0) {
            report_failure(kept, result);
            return;
        }
        kept->given_count += chunk.bytes == NULL;
        kept->given_offset = chunk.bytes != NULL ? kept->given_offset + chunk.bytes->size : 0;
        if (chunk.bytes != NULL)
            chunk_send(kept->link, chunk);
    }
    if (!reader_is_idle(&kept->reader) || !link_has_room(kept->link, UNSENT_BYTES_MAX))
        return;
    if (kept->given_count < mirror->numbers.count) {
        reader_start(&kept->reader, kept->receiver.runtime, mirror->directory, CHUNK_BACKGROUND,
                     (struct journal_location){mirror->numbers.items[kept->given_count], kept->given_offset},
                     kept->given_offset + CHUNK_BYTES_MAX);
    } else {
        chunk_send(kept->link, (struct chunk){.kind = CHUNK_WHOLE});
        kept->phase = FINISHED;
    }
}

/* The owner checks the bytes, and does without them if there are none. */
static void answer_range(struct kept_mirror *kept) {
    const struct reader *reader = &kept->reader;
    struct chunk chunk;
    (void)reader_take(&kept->reader, &chunk);
    MIRROR_SEND(
        kept->link, MIRROR_BYTES,
        .range = {reader->start.segment_number, reader->start.offset, reader->end - reader->start.offset},
        .bytes = chunk.bytes);
    buffer_release(chunk.bytes);
}

static void hear(struct kept_mirror *kept, const struct mirror_message *message, struct keeping keeping) {
    bool takes_chunks =
        (kept->phase == OFFERED || kept->phase == RECEIVING) && keeping.kind == KEEP_MIRRORING;
    if (kept->phase == OFFERED && message->kind == MIRROR_FETCH) {
        begin_giving_back(kept, message->fetch.first_number);
    } else if (kept->phase == RECEIVING && message->kind == MIRROR_RANGE && reader_is_idle(&kept->reader) &&
               message->range.size <= FRAME_PAYLOAD_BYTES_MAX && message->range.offset <= UINT32_MAX) {
        reader_start(&kept->reader, kept->receiver.runtime, kept->receiver.mirror.directory, CHUNK_BACKGROUND,
                     (struct journal_location){message->range.segment_number, message->range.offset},
                     message->range.offset + message->range.size);
    } else if (takes_chunks && receiver_add(&kept->receiver, message)) {
        kept->phase = RECEIVING;
        kept->was_filled_in_this_run |= message->kind == CHUNK_BEGIN;
    } else if (kept->phase != FINISHED) {
        mirror_message_refuse(kept->link, message);
    }
}

static void serve(struct kept_mirror *kept, struct keeping keeping) {
    struct receiver *receiver = &kept->receiver;
    if (receiver->has_news)
        tell_news(kept);
    if (kept->phase == RECEIVING && reader_has_result(&kept->reader))
        answer_range(kept);
    for (struct mirror_message message; (kept->phase == FINISHED || receiver_has_room(receiver)) &&
                                        mirror_message_read(kept->link, &message);)
        hear(kept, &message, keeping);
    if (kept->phase == RECEIVING && !receiver_is_busy(receiver))
        receiver_step(receiver);
    if (kept->phase == GIVING_BACK)
        give_back(kept);
    link_step(kept->link);
}

static bool may_have_link(struct keeping keeping, const struct link *link) {
    return keeping.kind >= KEEP_FOR_FETCHING && keeping.generation == link->peer.mirror_generation;
}

/* A caller may have heard the plan before this node has, so it is kept waiting. */
static void take_caller(struct keeper *keeper, struct link *link) {
    struct mirror_message message;
    if (mirror_message_read(link, &message))
        mirror_message_refuse(link, &message);
    link_step(link);
    struct kept_mirror *kept =
        link_is_open(link) && may_have_link(keeper->look_up(keeper, link->peer.node_id), link)
            ? find_or_add(keeper, link->peer.node_id)
            : NULL;
    if (kept != NULL)
        hang_up(kept);
    if (link_is_broken(link)) {
        list_remove(&link->entry);
        link_destroy(link);
    } else if (kept != NULL && !is_busy(kept)) {
        list_remove(&link->entry);
        kept->link = link;
        kept->phase = SURVEYING;
        kept->is_erasing = false;
        receiver_survey(&kept->receiver);
    }
}

/* ---- Without one ---- */

/* Returns whether it is gone. */
static bool erase(struct kept_mirror *kept) {
    struct runtime *runtime = kept->receiver.runtime;
    int result = kept->receiver.request.result;
    if (kept->is_erasing && result == 0)
        return true;
    if (kept->is_erasing) {
        struct flowring_error cause;
        error_write_system(&cause, -result, "cannot remove %s, which is no longer needed",
                           kept->receiver.mirror.path);
        if (kept->erase_pause_ns == 0)
            RUNTIME_BULLETIN(runtime, "%s", cause.message);
        kept->erase_pause_ns = backoff_next(kept->erase_pause_ns, ERASE_PAUSE_NS_MIN, ERASE_PAUSE_NS_MAX);
        kept->erase_ns = runtime->now_ns + kept->erase_pause_ns;
    }
    if ((kept->is_erasing = runtime_reached(runtime, kept->erase_ns)))
        receiver_erase(&kept->receiver);
    return false;
}

static void tend(struct keeper *keeper, struct kept_mirror *kept) {
    struct keeping keeping = keeper->look_up(keeper, id_of(kept));
    /* A link that began before a takeover must not outlast its start. */
    if (kept->link != NULL &&
        (!may_have_link(keeping, kept->link) || (kept->phase == RECEIVING && keeping.kind != KEEP_MIRRORING)))
        hang_up(kept);
    if (kept->link != NULL)
        serve(kept, keeping);
    if (kept->link != NULL && link_is_broken(kept->link))
        hang_up(kept);
    if (kept->link != NULL || is_busy(kept))
        return;
    if (kept->receiver.is_open)
        receiver_close(&kept->receiver);
    else if (keeping.kind == KEEP_NOTHING && erase(kept))
        destroy(kept);
}

/* ---- The whole ---- */

static void note_mirror(void *keeper, const char *name) {
    struct kept_mirror *kept = find_or_add(keeper, name);
    if (kept != NULL && !mirror_exists(&kept->receiver.mirror))
        destroy(kept);
}

void keeper_init(struct keeper *keeper, struct network *network,
                 struct keeping (*look_up)(const struct keeper *keeper, const char *node_id)) {
    const struct journal *journal = &network->store->journal;
    struct io *io = journal->runtime->io;
    *keeper = (struct keeper){.network = network, .look_up = look_up};
    list_init(&keeper->mirrors);
    /* If they cannot be listed, the only harm is that some may stay for too long. */
    int result = journal_is_in_memory(journal)
                     ? 0
                     : io->system->list(io, journal->directory, MIRRORS_NAME, note_mirror, keeper);
    keeper->has_listed = (result >= 0 || result == -ENOENT) && journal->runtime->failure == FLOWRING_OK;
}

void keeper_step(struct keeper *keeper) {
    LIST_EACH_SAFE (link, &keeper->network->mirror_links, struct link, entry)
        take_caller(keeper, link);
    LIST_EACH_SAFE (kept, &keeper->mirrors, struct kept_mirror, entry)
        tend(keeper, kept);
}

bool keeper_has_let_go(const struct keeper *keeper, const char *node_id) {
    const struct kept_mirror *kept = find(keeper, node_id);
    return kept == NULL || (kept->link == NULL && !is_busy(kept) && !kept->receiver.is_open);
}

bool keeper_lacks(const struct keeper *keeper, const char *node_id) {
    return keeper->has_listed && find(keeper, node_id) == NULL;
}

void keeper_fini(struct keeper *keeper) {
    LIST_EACH_SAFE (kept, &keeper->mirrors, struct kept_mirror, entry)
        destroy(kept);
}

#include "node/library/cluster/roster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROSTER_PLAIN = 1, ROSTER_WITH_COPIES = 2 };

struct digest digest_decode(struct decoder *decoder) {
    struct digest digest = {{0}};
    bytes_copy(digest.bytes, decode_raw(decoder, sizeof digest));
    return digest;
}

void roster_fini(struct roster *roster) {
    ARRAY_EACH (row, &roster->rows)
        activity_fini(&row->activity);
    ARRAY_FINI(&roster->rows);
    encoder_fini(&roster->paused);
    *roster = (struct roster){0};
}

struct roster_row *roster_find(const struct roster *roster, const char *id) {
    return roster->rows.count == 0
               ? NULL
               : bsearch(id, roster->rows.items, roster->rows.count, sizeof(struct roster_row), by_name);
}

const struct retired_store *roster_find_retired(const struct roster *roster, struct flowring_id id) {
    for (size_t i = 0; i < roster->retired_count; i++)
        if (id_equal(roster->retired[i].store.id, id))
            return &roster->retired[i];
    return NULL;
}

bool roster_paused_at(const struct roster *roster, size_t index, char name[NAME_SIZE]) {
    struct decoder names = decoder_of(encoder_slice(&roster->paused));
    for (; index > 0 && names.left > 0; index--)
        decode_slice(&names);
    decode_name(&names, name);
    return !names.failed;
}

bool roster_is_paused(const struct roster *roster, const char *name) {
    for (struct decoder names = decoder_of(encoder_slice(&roster->paused)); names.left > 0;)
        if (slice_equal(decode_slice(&names), flowring_text(name)))
            return true;
    return false;
}

struct debt roster_debt(const struct roster *roster, const char *id) {
    struct debt debt = {.assigned_count = 0};
    name_copy(debt.peer_id, id);
    ARRAY_EACH (row, &roster->rows)
        activity_sum_debt(&row->activity, &debt);
    return debt;
}

struct roster_row *roster_add(struct roster *roster, const char *id) {
    if (!ARRAY_RESERVE(&roster->rows, roster->rows.count + 1))
        return NULL;
    struct roster_row *row = &roster->rows.items[roster->rows.count++];
    for (; row > roster->rows.items && strcmp(row[-1].member.id, id) > 0; row--)
        *row = row[-1];
    memset(row, 0, sizeof *row);
    name_copy(row->member.id, id);
    row->member.state = FLOWRING_CONNECTING;
    return row;
}

void roster_remove(struct roster *roster, struct roster_row *row) {
    activity_fini(&row->activity);
    memmove(row, row + 1, (size_t)(roster->rows.items + --roster->rows.count - row) * sizeof *row);
}

struct cluster_id cluster_id_of(uint64_t lineage) {
    struct cluster_id id = {"unknown"};
    if (lineage != 0)
        (void)snprintf(id.text, sizeof id.text, "%016" PRIx64, lineage);
    return id;
}

uint64_t roster_level(const struct roster *roster) {
    uint64_t level = roster->rows.count > 0 ? UINT64_MAX : 0;
    ARRAY_EACH (row, &roster->rows)
        level = MIN(level, row->level);
    return level;
}

static bool plan_equal(const struct flowring_copy_plan *a, const struct flowring_copy_plan *b) {
    return a->whole.generation == b->whole.generation && a->filling.generation == b->filling.generation &&
           a->takeover == b->takeover && a->incarnation == b->incarnation;
}

static bool member_equal(const struct member *a, const struct member *b) {
    return strcmp(a->id, b->id) == 0 && address_equal(&a->address, &b->address) &&
           a->send_only == b->send_only && a->state == b->state && plan_equal(&a->plan, &b->plan);
}

bool roster_has_same_members(const struct roster *a, const struct roster *b) {
    bool is_same = a->rows.count == b->rows.count;
    for (size_t i = 0; is_same && i < a->rows.count; i++)
        is_same = member_equal(&a->rows.items[i].member, &b->rows.items[i].member);
    return is_same;
}

bool roster_knows_store(const struct roster *roster, const char *node_id, struct flowring_id store_id) {
    const struct roster_row *row = roster_find(roster, node_id);
    return row != NULL && id_equal(row->store.id, store_id);
}

/* ---- Bytes ---- */

static void encode_store(struct encoder *out, const struct known_store *store) {
    encode_id(out, store->id);
    encode_number(out, store->progress);
}

static struct known_store decode_store(struct decoder *decoder) {
    struct flowring_id id = decode_id(decoder);
    return (struct known_store){id, decode_number(decoder)};
}

static void encode_plan(struct encoder *out, const struct flowring_copy_plan *plan) {
    encode_number(out, plan->whole.generation);
    encode_name(out, plan->whole.id);
    encode_number(out, plan->filling.generation);
    encode_name(out, plan->filling.id);
    encode_number(out, plan->takeover);
    encode_number(out, plan->incarnation);
}

static void decode_plan(struct decoder *decoder, struct flowring_copy_plan *plan) {
    plan->whole.generation = decode_number(decoder);
    decode_name(decoder, plan->whole.id);
    plan->filling.generation = decode_number(decoder);
    decode_name(decoder, plan->filling.id);
    plan->takeover = decode_u32(decoder, FLOWRING_TAKEOVER_DONE);
    plan->incarnation = decode_number(decoder);
}

/* Clocks differ, so a time travels as an age. Each row is behind its length, so that it can grow. */
static void encode_row(struct encoder *out, const struct roster_row *row, uint64_t now_ns) {
    encode_name(out, row->member.id);
    address_encode(out, &row->member.address);
    encode_number(out, row->member.send_only);
    encode_number(out, row->member.state);
    encode_number(out, row->is_kept_out);
    encode_number(out, row->since_serial);
    encode_name(out, row->version);
    encode_tally(out, row->held);
    encode_name(out, row->note);
    encode_number(out, row->heard_ns == 0 ? 0 : 1 + (now_ns - MIN(now_ns, row->heard_ns)) / MILLISECOND_NS);
    encode_store(out, &row->store);
    encode_number(out, row->level);
    encode_number(out, row->is_awaited);
    encode_number(out, row->is_held_final);
    encode_plan(out, &row->member.plan);
    encode_number(out, row->has_dropped_out);
    encode_number(out, row->is_to_be_removed);
    encode_number(out, row->is_plan_unsure);
    encode_number(out, row->wants_copy);
    encode_name(out, row->zone);
    encode_number(out, row->fell_short);
    encode_number(out, row->lacked_generation);
}

static bool decode_row(struct decoder decoder, struct roster_row *row, uint64_t now_ns) {
    decode_name(&decoder, row->member.id);
    row->member.address = address_decode(&decoder);
    row->member.send_only = decode_u32(&decoder, 1);
    row->member.state = decode_u32(&decoder, FLOWRING_OFFLOADED);
    row->is_kept_out = decode_u32(&decoder, 1);
    row->since_serial = decode_number(&decoder);
    decode_text(&decoder, row->version, sizeof row->version);
    row->held = decode_tally(&decoder);
    decode_text(&decoder, row->note, sizeof row->note);
    uint64_t age_ms = decode_number(&decoder);
    row->heard_ns =
        age_ms == 0 ? 0 : now_ns - MIN(age_ms - 1, (now_ns - 1) / MILLISECOND_NS) * MILLISECOND_NS;
    if (decoder.left > 0) {
        row->store = decode_store(&decoder);
        row->level = decode_number(&decoder);
        row->is_awaited = decode_u32(&decoder, 1);
        row->is_held_final = decode_u32(&decoder, 1);
        decode_plan(&decoder, &row->member.plan);
        row->has_dropped_out = decode_u32(&decoder, 1);
        row->is_to_be_removed = decode_u32(&decoder, 1);
        row->is_plan_unsure = decode_u32(&decoder, 1);
        row->wants_copy = decode_u32(&decoder, 1);
        decode_name(&decoder, row->zone);
    }
    if (decoder.left > 0) {
        row->fell_short = decode_u32(&decoder, 1);
        row->lacked_generation = decode_number(&decoder);
    }
    return !decoder.failed && row->member.id[0] != '\0';
}

void roster_encode(struct encoder *out, const struct roster *roster, uint64_t now_ns) {
    struct encoder row = {0};
    encode_number(out, roster->has_had_copies ? ROSTER_WITH_COPIES : ROSTER_PLAIN);
    encode_number(out, roster->lineage);
    encode_number(out, roster->serial);
    encode_number(out, roster->flow_version);
    encode_raw(out, &roster->flow_digest, sizeof roster->flow_digest);
    encode_number(out, roster->rows.count);
    for (size_t i = 0; i < roster->rows.count; i++) {
        encode_row(encoder_reset(&row), &roster->rows.items[i], now_ns);
        encode_slice(out, encoder_slice(&row));
        out->failed |= row.failed;
    }
    encoder_fini(&row);
}

bool roster_decode(struct decoder *decoder, struct roster *roster, uint64_t now_ns) {
    uint64_t version = decode_number(decoder);
    if (version != ROSTER_PLAIN && version != ROSTER_WITH_COPIES)
        return false;
    struct roster read = {.lineage = decode_number(decoder), .has_had_copies = version == ROSTER_WITH_COPIES};
    read.serial = decode_number(decoder);
    read.flow_version = decode_number(decoder);
    read.flow_digest = digest_decode(decoder);
    size_t count = decode_u32(decoder, MEMBER_COUNT_MAX);
    if (!ARRAY_RESERVE(&read.rows, count))
        decoder_fail_no_memory(decoder);

    bool is_good = !decoder->failed;
    for (size_t i = 0; is_good && i < count; i++) {
        struct roster_row *row = memset(&read.rows.items[read.rows.count++], 0, sizeof *row);
        is_good = decode_row(decoder_of(decode_slice(decoder)), row, now_ns) &&
                  (i == 0 || strcmp(row[-1].member.id, row->member.id) < 0);
    }
    roster_fini(is_good ? roster : &read);
    if (is_good)
        *roster = read;
    return is_good;
}

void roster_encode_extension(struct encoder *out, const struct roster *roster) {
    encode_number(out, roster->restoration.number);
    encode_number(out, roster->restoration.basis_serial);
    encode_number(out, roster->restoration.flow_version);
    encode_number(out, roster->restoration.has_lost_member);
    encode_number(out, roster->retired_count);
    for (size_t i = 0; i < roster->retired_count; i++) {
        encode_store(out, &roster->retired[i].store);
        encode_number(out, roster->retired[i].may_repeat);
        encode_number(out, roster->retired[i].incarnation);
        encode_number(out, roster->retired[i].was_taken_over ? 1U + roster->retired[i].fell_short : 0);
        encode_id(out, roster->retired[i].keeper);
    }
    encode_slice(out, encoder_slice(&roster->paused));
}

void roster_decode_extension(struct decoder *decoder, struct roster *roster) {
    if (decoder->left == 0)
        return;
    roster->restoration.number = decode_number(decoder);
    roster->restoration.basis_serial = decode_number(decoder);
    roster->restoration.flow_version = decode_number(decoder);
    roster->restoration.has_lost_member = decode_u32(decoder, 1);
    roster->retired_count = decode_u32(decoder, RETIRED_COUNT_MAX);
    for (size_t i = 0; i < roster->retired_count; i++) {
        roster->retired[i].store = decode_store(decoder);
        roster->retired[i].may_repeat = decode_u32(decoder, 1);
        roster->retired[i].incarnation = decode_number(decoder);
        uint32_t takeover = decode_u32(decoder, 2);
        roster->retired[i].was_taken_over = takeover > 0;
        roster->retired[i].fell_short = takeover == 2;
        roster->retired[i].keeper = decode_id(decoder);
    }
    if (decoder->left == 0)
        return;
    struct flowring_slice paused = decode_slice(decoder);
    encode_raw(encoder_reset(&roster->paused), paused.data, paused.size);
    if (roster->paused.failed)
        decoder_fail_no_memory(decoder);
}

void roster_encode_whole(struct encoder *out, const struct roster *roster, uint64_t now_ns) {
    roster_encode(out, roster, now_ns);
    roster_encode_extension(out, roster);
}

bool roster_decode_whole(struct decoder *decoder, struct roster *roster, uint64_t now_ns) {
    if (!roster_decode(decoder, roster, now_ns))
        return false;
    roster_decode_extension(decoder, roster);
    return !decoder->failed;
}

/* ---- Bulletins ---- */

bool bulletins_have(const struct bulletins *bulletins, const struct bulletin *bulletin) {
    const struct bulletin *known;
    for (uint64_t i = 0; (known = bulletins_at(bulletins, i)) != NULL; i++)
        if (known->time_ms == bulletin->time_ms && strcmp(known->node_id, bulletin->node_id) == 0 &&
            strcmp(known->text.message, bulletin->text.message) == 0)
            return true;
    return false;
}

void bulletins_add(struct bulletins *bulletins, const struct bulletin *bulletin) {
    struct bulletin *items = bulletins->items;
    if (bulletins_have(bulletins, bulletin))
        return;
    bulletins->first += bulletins->end - bulletins->first == BULLETIN_COUNT_MAX;
    uint64_t place = bulletins->end++;
    for (; place > bulletins->first && items[(place - 1) % BULLETIN_COUNT_MAX].time_ms > bulletin->time_ms;
         place--)
        items[place % BULLETIN_COUNT_MAX] = items[(place - 1) % BULLETIN_COUNT_MAX];
    items[place % BULLETIN_COUNT_MAX] = *bulletin;
}

void bulletins_encode(struct encoder *out, const struct bulletins *bulletins) {
    encode_number(out, bulletins->end - bulletins->first);
    const struct bulletin *bulletin;
    for (uint64_t i = 0; (bulletin = bulletins_at(bulletins, i)) != NULL; i++) {
        encode_name(out, bulletin->node_id);
        encode_number(out, bulletin->time_ms);
        encode_name(out, bulletin->text.message);
    }
}

void bulletins_decode(struct decoder *decoder, struct bulletins *bulletins) {
    for (uint32_t left = decode_u32(decoder, BULLETIN_COUNT_MAX); left > 0; left--) {
        struct bulletin bulletin;
        decode_name(decoder, bulletin.node_id);
        bulletin.time_ms = decode_number(decoder);
        decode_text(decoder, bulletin.text.message, sizeof bulletin.text.message);
        if (!decoder->failed)
            bulletins_add(bulletins, &bulletin);
    }
}

/* What every strategy promises, for clusters of seeded sizes, names and settings. No link is ever dialled. */
#include "balancer/balancer.h"
#include "balancer/slot.h"
#include "tests/internal/runtime.h"
#include "tests/support/scratch.h"
#include "transport/batch/builder.h"

#include <stdio.h>
#include <stdlib.h>

enum { SEED_COUNT = 30, MEMBERS_MAX = 12, FLOWFILES_MAX = 400 };

/* The first member is never send-only. */
struct cluster {
    struct member members[MEMBERS_MAX + 1];
    size_t count;
};

struct sender {
    struct runtime runtime;
    struct store store;
    struct network network;
    struct balancer balancer;
    struct queue queue;
};

static struct cluster cluster_for(struct generator *generator) {
    struct cluster cluster = {.count = 3 + generator_below(generator, MEMBERS_MAX - 2)};
    for (size_t i = 0; i <= cluster.count; i++) {
        struct member *member = &cluster.members[i];
        snprintf(member->id, sizeof member->id, "%lx-%zu", generator_below(generator, 4096), i);
        member->send_only = i > 1 && i < cluster.count && generator_below(generator, 4) == 0;
    }
    return cluster;
}

static size_t destination_count(const struct cluster *cluster) {
    size_t count = 0;
    for (size_t i = 0; i < cluster->count; i++)
        count += !cluster->members[i].send_only;
    return count;
}

/* Any one of the members, with any number of links, that hears of the others in any order. */
static struct sender *sender_create(struct generator *generator, struct cluster cluster, const char *rule) {
    struct sender *sender = calloc(1, sizeof *sender);
    struct queue_config config = {.limit = {1000000, 64 * MIB}};
    for (size_t i = 1; i < cluster.count; i++) {
        struct member *other = &cluster.members[generator_below(generator, i + 1)];
        struct member moved = *other;
        *other = cluster.members[i];
        cluster.members[i] = moved;
    }
    runtime_start(&sender->runtime, IO_EPOLL);
    cr_assert_eq(store_open(&sender->store, &sender->runtime,
                            &(struct journal_config){.durability = DURABILITY_MEMORY, .segment_bytes = MIB},
                            NULL),
                 FLOWRING_OK);
    network_init(&sender->network, &sender->store,
                 &(struct link_config){.node_id = scratch_text("%s", cluster.members[0].id)});
    balancer_init(&sender->balancer, &sender->network,
                  &(struct balancer_config){.links_per_peer = 1 + (uint32_t)generator_below(generator, 3)});
    balancer_set_members(&sender->balancer, cluster.members, cluster.count);
    queue_init(&sender->queue, &sender->balancer, store_queue(&sender->store, "events"));
    cr_assert(rule_parse(flowring_text(rule), &config.rule));
    queue_configure(&sender->queue, &config);
    return sender;
}

static void sender_destroy(struct sender *sender) {
    queue_fini(&sender->queue);
    balancer_fini(&sender->balancer);
    network_fini(&sender->network);
    store_close(&sender->store);
    runtime_stop(&sender->runtime);
    free(sender);
}

static size_t member_named(const struct cluster *cluster, const char *id) {
    size_t index = 0;
    while (index < cluster->count && strcmp(cluster->members[index].id, id) != 0)
        index++;
    return index;
}

/* For each slot, the place in `cluster` of the member that some sender chooses. */
struct owners {
    size_t of[SLOT_COUNT];
    size_t slot_counts[MEMBERS_MAX + 2];
};

static struct owners owners_in(struct generator *generator, const struct cluster *cluster, const char *rule) {
    struct sender *sender = sender_create(generator, *cluster, rule);
    const struct route *route = queue_route(&sender->queue);
    struct owners owners = {0};
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        owners.of[slot] =
            member_named(cluster, route->targets[route->slots ? route->slots[slot] : 0]->key.node);
        owners.slot_counts[owners.of[slot]]++;
    }
    sender_destroy(sender);
    return owners;
}

static bool is_about_one_in(size_t slot_count, size_t share_count) {
    return slot_count * share_count > SLOT_COUNT * 3 / 4 && slot_count * share_count < SLOT_COUNT * 5 / 4;
}

/* Worked out from docs/reference/formats.md with xxHash alone. Every release must agree on these. */
Test(the_hashes, give_the_same_answers_in_every_release) {
    static const struct {
        const char *key;
        size_t slot;
        const char *owner;
    } answers[] = {{"", 1218, "node-3"},
                   {"a", 3615, "node-3"},
                   {"web-1", 1076, "node-4"},
                   {"10.0.0.17", 1411, "node-2"},
                   {"3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10", 1593, "node-4"}};
    static const size_t slot_counts[] = {832, 823, 793, 797, 851};
    struct generator generator = {1};
    struct cluster cluster = {.count = COUNT_OF(slot_counts)};
    for (size_t i = 0; i < cluster.count; i++)
        snprintf(cluster.members[i].id, sizeof cluster.members[i].id, "node-%zu", i + 1);

    struct owners owners = owners_in(&generator, &cluster, "hash:key");
    cr_expect_arr_eq(owners.slot_counts, slot_counts, sizeof slot_counts);
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        cr_expect_eq(slot_of_key(flowring_text(answers[i].key)), answers[i].slot);
        cr_expect_str_eq(cluster.members[owners.of[answers[i].slot]].id, answers[i].owner);
    }
    cr_expect_str_eq(cluster.members[owners_in(&generator, &cluster, "single-node").of[0]].id, "node-2");
}

Test(any_cluster, has_senders_that_agree_on_where_each_key_goes) {
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct generator generator = {seed};
        struct cluster cluster = cluster_for(&generator);
        const char *rule = seed % 2 ? "hash:key" : "single-node";
        struct owners first = owners_in(&generator, &cluster, rule);
        struct owners second = owners_in(&generator, &cluster, rule);
        cr_assert(memcmp(&first, &second, sizeof first) == 0 && first.of[0] < cluster.count, "seed %lu",
                  seed);
    }
}

Test(any_cluster, shares_keys_about_equally_among_those_that_are_not_send_only) {
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct generator generator = {seed};
        struct cluster cluster = cluster_for(&generator);
        struct owners owners = owners_in(&generator, &cluster, "hash:key");
        for (size_t i = 0; i < cluster.count; i++)
            cr_assert(cluster.members[i].send_only
                          ? owners.slot_counts[i] == 0
                          : is_about_one_in(owners.slot_counts[i], destination_count(&cluster)),
                      "seed %lu: member %zu has %zu slots", seed, i, owners.slot_counts[i]);
    }
}

Test(any_cluster, moves_only_the_share_of_a_member_that_comes_or_goes) {
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct generator generator = {seed};
        struct cluster cluster = cluster_for(&generator);
        struct owners without = owners_in(&generator, &cluster, "hash:key");
        size_t added = cluster.count++;
        struct owners with = owners_in(&generator, &cluster, "hash:key");

        size_t moved_count = 0;
        for (size_t slot = 0; slot < SLOT_COUNT; slot++)
            moved_count += with.of[slot] != without.of[slot];
        cr_assert(moved_count == with.slot_counts[added] &&
                      is_about_one_in(moved_count, destination_count(&cluster)),
                  "seed %lu: %zu slots moved", seed, moved_count);
    }
}

Test(any_cluster, has_as_many_lanes_to_each_destination_and_none_to_a_send_only_node) {
    static const char *const rules[] = {"round-robin", "least-loaded", "hash:key", "single-node"};
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct generator generator = {seed};
        struct cluster cluster = cluster_for(&generator);
        struct sender *sender = sender_create(&generator, cluster, rules[seed % COUNT_OF(rules)]);
        size_t lane_counts[MEMBERS_MAX + 1] = {0};
        for (size_t i = 0; i < sender->queue.lane_count; i++)
            lane_counts[member_named(&cluster, sender->queue.lanes[i].peer->member.id)]++;
        for (size_t i = 0; i < cluster.count; i++)
            cr_assert_eq(lane_counts[i],
                         cluster.members[i].send_only ? 0 : sender->balancer.config.links_per_peer,
                         "seed %lu", seed);
        sender_destroy(sender);
    }
}

/* ---- Splitting ---- */

/* Its ids and common attributes change now and then. Each content is the flowfile's index. */
static struct buffer *seal_mixture(struct generator *generator, struct buffer_pool *pool, unsigned flags) {
    static const char *const commons[] = {"", "\3key\1c", "\1a\1b\3key\2cc"};
    struct batch_builder builder = {0};
    uint32_t count = 2 + (uint32_t)generator_below(generator, FLOWFILES_MAX - 1);
    cr_assert(builder_reserve(&builder, pool, count * 2 * ITEM_OVERHEAD_BYTES, 0));
    for (uint32_t index = 0; index < count; index++) {
        uint64_t value = generator_below(generator, 50);
        struct flowring_attribute key = {flowring_text("key"), {&value, 1}};
        size_t key_count = generator_below(generator, 3) > 0;
        if (index == 0 || generator_below(generator, 10) == 0)
            builder_add_id(&builder, (struct flowring_id){index % 2, generator_next(generator)});
        if (index == 0 || generator_below(generator, 10) == 0)
            builder_add_item(&builder, ITEM_COMMON, flowring_text(commons[generator_below(generator, 3)]));
        attributes_encode(builder_add_flowfile(&builder, attributes_bytes(&key, key_count),
                                               (struct flowring_slice){&index, sizeof index}),
                          &key, key_count);
    }
    return builder_seal(&builder, flags, 0);
}

/* Marks each flowfile of the part as found, after checking it against the whole. */
static void check_part(struct sender *sender, const struct parcel *part, const struct batch_view *whole,
                       bool *is_found) {
    const struct route *route = sender->queue.route;
    struct batch_view *view;
    cr_assert_eq(view_open(part->pieces[0]->batch, &view, NULL), FLOWRING_OK);
    struct batch_cursor cursor = view_seek(view, 0);
    for (uint32_t i = 0, index, lowest = 0; i < view->count; i++, lowest = index + 1) {
        struct batch_item item, original;
        struct flowring_slice key = {"", 0};
        cursor_next(&cursor, &item);
        memcpy(&index, item.content.data, sizeof index);
        struct batch_cursor at_original = view_seek(whole, index);
        cursor_next(&at_original, &original);
        item_find(&item, flowring_text("key"), &key);

        const struct shelf *wanted = route->targets[route->slots[slot_of_key(key)]];
        if (index < lowest || is_found[index] || !id_equal(item.id, original.id) ||
            !slice_equal(item.common, original.common) ||
            !slice_equal(item.attributes, original.attributes) ||
            part->shelf != (shelf_lane(wanted)->peer->is_self ? sender->queue.stored->queued : wanted))
            cr_assert_fail("flowfile %u was repeated, changed, or put in the wrong place", index);
        is_found[index] = true;
    }
    view_release(view);
}

Test(any_cluster, splits_a_batch_by_key_and_keeps_ids_attributes_and_order) {
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct generator generator = {seed};
        struct sender *sender = sender_create(&generator, cluster_for(&generator), "hash:key");
        struct buffer *batch = seal_mixture(&generator, &sender->runtime.buffers, seed % 2 ? BATCH_LZ4 : 0);
        struct batch_view *whole;
        bool is_found[FLOWFILES_MAX] = {false};
        cr_assert_eq(view_open(batch, &whole, NULL), FLOWRING_OK);

        uint64_t transaction = store_next_number(&sender->store);
        store_add_parcel(&sender->store, transaction, sender->queue.unrouted, 0, batch);
        store_commit(&sender->store, transaction);
        balancer_step(&sender->balancer);
        (void)io_await(sender->runtime.io, &sender->balancer.sorter.request);
        balancer_step(&sender->balancer);
        LIST_EACH (shelf, &sender->queue.stored->shelves, struct shelf, entry)
            LIST_EACH (part, &shelf->parcels, struct parcel, entry)
                check_part(sender, part, whole, is_found);
        cr_assert_null(memchr(is_found, false, whole->count), "seed %lu lost a flowfile", seed);
        view_release(whole);
        buffer_release(batch);
        sender_destroy(sender);
    }
}

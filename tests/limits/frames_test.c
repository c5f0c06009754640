/*
 * The sizes of frames and batches, the hellos of other releases, and a replay, from a peer with the secret.
 */
#include "node/library/core/channels.h"
#include "tests/limits/caller.h"
#include "transport/base/checksum.h"
#include "transport/batch/builder.h"
#include "transport/link/link.h"
#include "transport/stream/ack.h"

/* Of a batch with one flowfile of a few megabytes: its id, no common attributes, and the content's tag. */
enum { ONE_FLOWFILE_OVERHEAD_BYTES = 17 + 1 + 4 };

static struct member node;
static struct buffer_pool pool = {.lock = PTHREAD_MUTEX_INITIALIZER};
static struct encoder fields;
static uint8_t heard[FRAME_FIELD_BYTES_MAX];
static struct key proof; /* The latest that opened a link. */
static uint64_t stored_count;
static enum channel_kind wanted_channel = CHANNEL_TCP;

static void start_node(void) {
    cap_for_nodes();
    /* Only a refusal ends a link within the test's patience. */
    member_start(&node, "node", ARGV("--durability", "memory", "--link-timeout", "1 hour"));
    EVENTUALLY(member_sees(&node, "node", "connected"));
}

static void stop_node(void) {
    encoder_fini(&fields);
    member_free(&node);
}

TestSuite(frames, .init = start_node, .fini = stop_node);

/* With the fields that were encoded since the last. The payload is for the caller to send. */
static void send_frame(int fd, enum frame_type type, size_t payload_bytes) {
    struct frame_header header = {(uint16_t)type, (uint16_t)fields.size, (uint32_t)payload_bytes, 0};
    header.checksum = frame_checksum(&header, fields.data);
    say(fd, &header, sizeof header);
    say(fd, fields.data, fields.size);
    encoder_reset(&fields);
}

/* The fields of the next frame of that type. They have failed if the node hangs up first. */
static struct decoder await_frame(int fd, enum frame_type type) {
    for (struct frame_header header; hear(fd, &header, sizeof header) && hear(fd, heard, header.field_bytes);)
        if (header.type == type)
            return decoder_of((struct flowring_slice){heard, header.field_bytes});
    return (struct decoder){.failed = true};
}

static void encode_opening(struct version_range versions, unsigned purpose, const char *id) {
    encode_raw(&fields, "flowring", strlen("flowring"));
    encode_number(&fields, versions.min);
    encode_number(&fields, versions.max);
    encode_number(&fields, purpose);
    encode_name(&fields, id);
}

/* As from a later release, which has more versions and more to say. */
static void encode_hello(void) {
    encode_opening((struct version_range){1, 9}, LINK_FOR_BALANCE, "peer");
    encode_id(&fields, (struct flowring_id){1, 1});
    encode_number(&fields, 0);
    encode_number(&fields, DURABILITY_MEMORY);
    encode_number(&fields, TLS_OFF);
    encode_number(&fields, UINT32_MAX);
    encode_name(&fields, "node");
    encode_raw(&fields, repeated("r", 32), 32);
    encode_number(&fields, 0); /* Its incarnation, */
    encode_number(&fields, 0); /* and no mirror's generation. */
    encode_number(&fields, wanted_channel);
    encode_number(&fields, channels_host_mark());
    encode_name(&fields, "news");
}

static int dial(void) {
    int fd = call(THIS_HOST, node.balance_port);
    const char *secret = file_read(member_secret_path(), NULL);
    struct encoder transcript = {0};

    encode_hello();
    encode_number(&transcript, 'd');
    encode_slice(&transcript, encoder_slice(&fields));
    send_frame(fd, FRAME_HELLO, 0);
    struct decoder hello = await_frame(fd, FRAME_HELLO);
    encode_slice(&transcript, decode_raw(&hello, hello.left));
    cr_assert(key_derive((struct flowring_slice){secret, strcspn(secret, "\n")}, encoder_slice(&transcript),
                         &proof));
    encoder_fini(&transcript);
    encode_slice(&fields, (struct flowring_slice){proof.bytes, KEY_BYTES});
    send_frame(fd, FRAME_PROOF, 0);
    cr_assert_not(await_frame(fd, FRAME_PROOF).failed);
    return fd;
}

Test(frames, a_replayed_hello_and_proof_open_no_link) {
    (void)dial();
    int fd = call(THIS_HOST, node.balance_port);
    encode_hello();
    send_frame(fd, FRAME_HELLO, 0);
    cr_assert_not(await_frame(fd, FRAME_HELLO).failed);
    encode_slice(&fields, (struct flowring_slice){proof.bytes, KEY_BYTES});
    send_frame(fd, FRAME_PROOF, 0);
    cr_assert(await_frame(fd, FRAME_PROOF).failed);
    member_await_log(&node, "refused a link from peer");
}

Test(frames, a_switch_that_is_not_signed_gets_no_shared_memory) {
    wanted_channel = CHANNEL_SHM;
    int fd = dial();
    cr_assert_not(await_frame(fd, FRAME_SWITCH).failed);
    encode_number(&fields, 0);
    encode_name(&fields, "+");
    encode_raw(&fields, &proof, sizeof proof);
    send_frame(fd, FRAME_SWITCH, 0);
    cr_assert(await_frame(fd, FRAME_SWITCH).failed);
    cr_assert_null(
        strstr(file_read(scratch_text("/proc/%d/maps", node.process.pid), NULL), "memfd:flowring"));
}

/* Pads its fields to `field_bytes`, as a later version might. Returns whether the node answers. */
static bool open_stream(int fd, size_t field_bytes) {
    encode_number(&fields, 0);
    encode_name(&fields, "events");
    encode_number(&fields, 1);
    while (fields.size < field_bytes)
        encode_number(&fields, 0);
    send_frame(fd, FRAME_OPEN, 0);
    return !await_frame(fd, FRAME_ACK).failed;
}

static int announce_batch(size_t bytes) {
    int fd = dial();
    cr_assert(open_stream(fd, 0));
    encode_number(&fields, 0);
    encode_number(&fields, stored_count + 1);
    encode_number(&fields, 0);
    send_frame(fd, FRAME_BATCH, bytes);
    return fd;
}

/* Sends `count` flowfiles of that size in one batch. Returns false if the node hangs up. */
static bool is_stored(uint32_t count, size_t content_bytes, unsigned flags) {
    struct flowring_slice content = flowring_text(repeated("x", content_bytes));
    struct batch_builder builder = {0};
    cr_assert(builder_reserve(&builder, &pool, count * (content_bytes + ITEM_OVERHEAD_BYTES), 0));
    builder_add_id(&builder, (struct flowring_id){stored_count, 0});
    builder_add_item(&builder, ITEM_COMMON, flowring_text(""));
    while (builder.count < count)
        builder_add_flowfile(&builder, 0, content);
    struct buffer *batch = builder_seal(&builder, flags, 0);

    int fd = announce_batch(batch->size);
    say(fd, batch->data, batch->size);
    buffer_release(batch);
    for (struct decoder ack; !(ack = await_frame(fd, FRAME_ACK)).failed;)
        if (ack_decode(&ack).sequence == stored_count + 1)
            return ++stored_count;
    return false;
}

Test(frames, out_of_turn_end_the_link_and_the_log_names_the_rule) {
    stored_count = 6;
    cr_assert_not(is_stored(1, 1, 0));
    member_await_log(
        &node, "ended a link from peer at 127.0.0.1: it broke the protocol: it sent batch 7 where 1 was due");
    member_stop(&node);
}

Test(frames, take_fields_up_to_their_limit) {
    cr_assert(open_stream(dial(), KIB));
    cr_assert_not(open_stream(dial(), KIB + 1));
    member_stop(&node);
}

Test(frames, take_a_batch_up_to_its_size_and_refuse_more_by_the_header_alone) {
    cr_assert(await_frame(announce_batch(4 * MIB + 1), FRAME_REFUSE).failed);
    cr_assert(await_frame(announce_batch(UINT32_MAX), FRAME_REFUSE).failed);
    cr_assert(is_stored(1, 4 * MIB - sizeof(struct batch_header) - ONE_FLOWFILE_OVERHEAD_BYTES, 0));
    member_stop(&node);
}

Test(frames, take_a_batch_up_to_its_decompressed_size_and_count) {
    cr_assert_not(is_stored(1, 4 * MIB - ONE_FLOWFILE_OVERHEAD_BYTES + 1, BATCH_LZ4));
    cr_assert(is_stored(1, 4 * MIB - ONE_FLOWFILE_OVERHEAD_BYTES, BATCH_LZ4));
    cr_assert_not(is_stored(16385, 1, 0));
    cr_assert(is_stored(16384, 1, 0));
    EVENTUALLY(json_integer_value(json_object_get(member_row(&node, "node"), "queued")) == 1 + 16384);
    member_stop(&node);
}

Test(frames, refuse_by_name_a_hello_of_a_later_layout_on_either_port) {
    const unsigned ports[] = {node.balance_port, node.cluster_port};
    for (size_t index = 0; index < COUNT_OF(ports); index++) {
        const char *id = scratch_text("later-%zu", index);
        int fd = call(THIS_HOST, ports[index]);
        encode_opening((struct version_range){7, 9}, 77, id);
        encode_raw(&fields, "\xff\xff\xff", 3);
        send_frame(fd, FRAME_HELLO, 0);

        /* The caller learns as much, for its own log. */
        struct decoder answer = await_frame(fd, FRAME_HELLO);
        encode_opening(protocol_versions(), (unsigned)index, "node");
        cr_assert(slice_equal(decode_raw(&answer, fields.size), encoder_slice(&fields)));
        encoder_reset(&fields);
        EVENTUALLY(is_hung_up(fd));
        member_await_log(
            &node,
            scratch_text("refused a link from %s at 127.0.0.1: it speaks protocol versions 7 to 9", id));
    }
    member_stop(&node);
}

/* Were room made for each, these would take more memory than the node may have. */
Test(frames, make_no_room_for_the_payload_of_a_stranger) {
    int fds[200];
    for (size_t index = 0; index < COUNT_OF(fds); index++) {
        fds[index] = call(THIS_HOST, index % 2 ? node.balance_port : node.cluster_port);
        encode_number(&fields, 0);
        send_frame(fds[index], index % 2 ? FRAME_BATCH : FRAME_MESSAGE, 4 * MIB);
    }
    for (size_t index = 0; index < COUNT_OF(fds); index++)
        EVENTUALLY(is_hung_up(fds[index]));
    member_stop(&node);
    cr_assert_lt((size_t)node.process.resident_kib_peak, COUNT_OF(fds) * 4 * KIB / 4);
}

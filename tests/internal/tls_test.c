/* A link's TLS, with its two ends joined in memory. */
#include "tests/support/scratch.h"
#include "transport/link/tls/tls.h"

#define RECORD_BYTES (16 * KIB)

struct end {
    struct tls *tls;
    struct gather plain, encrypted;
};

/* Returns the bytes that crossed, and counts those that came out of them. */
static size_t carry(struct end *from, struct end *to, size_t *plain_bytes) {
    static uint8_t wire[2 * RECORD_BYTES], plain[RECORD_BYTES];
    cr_assert(tls_encrypt(from->tls, &from->plain));
    size_t wire_bytes = from->encrypted.bytes;
    cr_assert_leq(wire_bytes, sizeof wire);
    gather_read(&from->encrypted, wire, wire_bytes);
    gather_consume(&from->encrypted, wire_bytes);

    tls_absorb(to->tls, (struct flowring_slice){wire, wire_bytes});
    for (size_t size = 1; size > 0; *plain_bytes += size)
        cr_assert(tls_read(to->tls, plain, sizeof plain, &size));
    return wire_bytes;
}

Test(tls, a_key_is_replaced_once_it_has_sealed_its_share) {
    static const uint8_t record[RECORD_BYTES];
    struct buffer_pool pool;
    struct end ends[2];
    struct tls_context *context = tls_context_create();
    size_t plain_bytes = 0, least_wire_bytes = SIZE_MAX, update_count = 0;

    buffer_pool_init(&pool, MIB);
    for (size_t i = 0; i < 2; i++) {
        ends[i] = (struct end){.plain = {.pool = &pool}, .encrypted = {.pool = &pool}};
        cr_assert_not_null(ends[i].tls = tls_create(context, i == 0, &(struct key){{1}}, &ends[i].encrypted));
    }
    for (size_t flight = 0; flight < 3; flight++)
        carry(&ends[flight % 2], &ends[1 - flight % 2], &plain_bytes);

    /* Every record is of one size, so only an update makes more bytes cross. */
    for (size_t sent_bytes = 0; sent_bytes <= 2 * TLS_BYTES_PER_KEY;) {
        gather_copy(&ends[0].plain, record, sizeof record);
        size_t wire_bytes = carry(&ends[0], &ends[1], &plain_bytes);
        cr_assert_eq(plain_bytes, sent_bytes += sizeof record);
        least_wire_bytes = MIN(least_wire_bytes, wire_bytes);
        update_count += wire_bytes > least_wire_bytes;
    }
    cr_assert_eq(update_count, 2);

    for (size_t i = 0; i < 2; i++) {
        tls_destroy(ends[i].tls);
        gather_fini(&ends[i].plain);
        gather_fini(&ends[i].encrypted);
    }
    tls_context_destroy(context);
    buffer_pool_fini(&pool);
}

/* The flowfiles of one transaction, taken from a queue and encoded as the transport asks for bytes. */
#pragma once

#include "node/program/processors/processor.h"
#include "node/program/processors/site_to_site/packet.h"

/* NiFi holds a transaction's attributes in memory, and a lost answer repeats all of it. */
enum { TRANSFER_COUNT_MAX = 10000, TRANSFER_BYTES_MAX = 4 * 1024 * 1024 };

/* Set the first four fields and `encoder.compresses`, and zero the rest. */
struct transfer {
    struct processor *processor;
    struct flowring_queue *queue;
    bool has_separators; /* A response code follows each packet, as on RAW. */
    size_t count_max;
    struct packet_encoder encoder;

    struct totals totals;
    uint64_t loaded_bytes;                    /* With attributes. */
    const struct flowring_flowfile *streamed; /* The one whose pieces are being read, or NULL. */
    bool is_complete;
    bool is_oversized; /* A flowfile has more attributes than one put takes, or nearly. */
    ARRAY(struct flowring_attribute) attributes;
    struct encoder bytes;
};

/* Waits for flowfiles, and starts a transfer if any come. The processor's next commit acks them. */
bool transfer_begin(struct transfer *transfer, int timeout_ms);

/* Gives the next bytes, which last until the next call, and none at the end. */
bool transfer_produce(void *transfer, struct flowring_slice *bytes);

/* Whether the receiver's checksum is that of what was produced. If not, it says so in `failure`. */
bool transfer_matches(const struct transfer *transfer, struct flowring_slice checksum,
                      struct failure *failure);

void transfer_fini(struct transfer *transfer);

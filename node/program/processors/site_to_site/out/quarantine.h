/*
 * Finds the flowfiles that a site refuses, by halving the shipments that it fails, and holds them aside so
 * that the rest can pass. They stay in their queue, and are offered again one at a time.
 */
#pragma once

#include "node/program/processors/site_to_site/out/transfer.h"

/* Each pins its batch in memory. */
enum { HELD_MAX = 1024 };

/* Set `shipment`, and zero the rest. */
struct sieve {
    struct shipment *shipment;
    bool has_failed_before; /* It is committed, since a first failure may end the processor. */
    unsigned lone_failure_count;

    struct flowring_flowfile *held[HELD_MAX]; /* The oldest first. */
    size_t held_count;
    bool is_retrying; /* The shipment is of one that was held. */
    uint64_t retry_ns;
    uint64_t retry_pause_ns;
    uint64_t next_telling_ns;
};

bool sieve_load(struct sieve *sieve);

/* Comes before each shipment, and returns when it next wants to. */
uint64_t sieve_prepare(struct sieve *sieve, uint64_t now_ns);

/* Comes before the commit of a shipment that was confirmed. */
bool sieve_note_success(struct sieve *sieve);

/*
 * Rolls back a shipment that failed with flowfiles on the wire. Returns whether they are suspected, and not
 * the peer.
 */
bool sieve_note_failure(struct sieve *sieve, const char *cause);

/* Gives back what it holds. */
void sieve_fini(struct sieve *sieve);

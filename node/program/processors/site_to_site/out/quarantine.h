/*
 * Finds the flowfiles that a site refuses, by halving the transfers that it fails, and holds them aside so
 * that the rest can pass. They stay in their queue, and are offered again one at a time.
 */
#pragma once

#include "node/program/processors/site_to_site/out/transfer.h"

/* Each pins its batch in memory. */
enum { HELD_MAX = 1024 };

/* Set `transfer`, and zero the rest. */
struct quarantine {
    struct transfer *transfer;
    bool has_failed_before; /* Stored, since a first failure may end the processor. */
    unsigned lone_failure_count;

    struct flowring_flowfile *held[HELD_MAX]; /* The oldest first. */
    size_t held_count;
    bool is_retrying; /* The transfer is of one that was held. */
    uint64_t retry_ns;
    uint64_t retry_pause_ns;
    uint64_t next_report_ns;
};

bool quarantine_load(struct quarantine *quarantine);

/* Call it before each transfer. Returns when the next held flowfile is due to be retried. */
uint64_t quarantine_prepare(struct quarantine *quarantine, uint64_t now_ns);

/* Comes before the commit of a transfer that was confirmed. */
bool quarantine_note_success(struct quarantine *quarantine);

/*
 * Rolls back a transfer that failed with flowfiles on the wire. Returns whether they are suspected, and not
 * the peer.
 */
bool quarantine_note_failure(struct quarantine *quarantine, const char *cause);

/* Gives back what it holds. */
void quarantine_fini(struct quarantine *quarantine);

/* What a node counts. The names are public: add rows, and never change one. */
#pragma once

#define COUNTER_TABLE(ROW)                                                                                   \
    ROW(flowfiles_put, "Flowfiles that sessions on this node put and committed.")                            \
    ROW(flowfiles_acked, "Flowfiles that consumers on this node acknowledged.")                              \
    ROW(flowfiles_queued, "Flowfiles that arrived for this node's consumers, from any node.")                \
    ROW(flowfiles_rerouted, "Flowfiles taken back from a destination that was down, full or removed.")       \
    ROW(flowfiles_released_in_doubt, "Flowfiles sent again as possible duplicates.")                         \
    ROW(flowfiles_offloaded, "Flowfiles that were queued here, and given up in an offload.")                 \
    ROW(flowfiles_handed_on, "Flowfiles that were queued here, and given up as no consumer took them.")      \
    ROW(flowfiles_dropped, "Flowfiles that an operator dropped or purged here.")                             \
    ROW(batches_compressed, "Batches that sessions sealed with lz4.")                                        \
    ROW(batches_merged, "Small batches that were joined into larger ones.")                                  \
    ROW(batches_sent, "Batches handed to a link.")                                                           \
    ROW(batches_resent, "Batches that were unacknowledged when their link opened.")                          \
    ROW(batches_received, "Batches that arrived intact over a link.")                                        \
    ROW(batches_loaded, "Batches read back from the journal because they were no longer in memory.")         \
    ROW(batches_relocated, "Batches copied forward in the journal to free a sparse segment.")                \
    ROW(link_bytes_sent, "Bytes written to links.")                                                          \
    ROW(link_bytes_received, "Bytes read from links.")                                                       \
    ROW(links_lost, "Open links that broke or fell silent.")                                                 \
    ROW(links_refused, "Connections that were turned away before they opened.")                              \
    ROW(position_conflicts, "Streams whose two ends stated positions that cannot both be true.")             \
    ROW(commits_fenced, "Prepared commits that were dropped because no receipt covered them.")               \
    ROW(journal_bytes_written, "Bytes written to the journal.")                                              \
    ROW(journal_syncs, "Syncs of a journal segment.")                                                        \
    ROW(journal_damage_found, "Places in the data directory that were found damaged or missing.")            \
    ROW(flowfiles_lost, "Flowfiles that were given up because the journal was damaged.")                     \
    ROW(bytes_put, "Bytes of the flowfiles that were put, attributes included, before compression.")         \
    ROW(bytes_acked, "Bytes of the flowfiles that were acknowledged, reckoned as a share of their batches.") \
    ROW(link_retransmits, "TCP segments that links have sent again.")                                        \
    ROW(lock_held_nanoseconds,                                                                               \
        "Time for which the node's lock was held, which is the serial part of its work.")                    \
    ROW(mirror_bytes_sent, "Bytes of the journal that were sent to buddies.")                                \
    ROW(batches_mended, "Damaged batches that were replaced from the second copy.")                          \
    ROW(buddies_lost, "Times that this node was left with one copy.")                                        \
    ROW(takeovers_finished, "Lost members whose second copy this node has offloaded.")                       \
    ROW(journals_restored, "Times that this node has replaced its journal by its second copy.")              \
    ROW(link_bytes_copied, "Bytes that links on shared memory or RDMA could not leave where they lay.")      \
    ROW(link_wakeups, "System calls by which links on shared memory or RDMA woke a peer, or were woken.")

#include <stdint.h>

struct counters {
#define COUNTER_FIELD(name, help) uint64_t name;
    COUNTER_TABLE(COUNTER_FIELD)
#undef COUNTER_FIELD
};

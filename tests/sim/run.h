/*
 * One seed's run, in a process of its own: its dice, its trace, and its count of what it reached.
 *
 *     world/   what the library is linked against, in place of threads, a kernel and ZooKeeper
 *     story/   the hosts that use it, what befalls them, and the audit
 */
#pragma once

#include "transport/base/basics.h"
#include "transport/base/counters.h"

#define MICROSECOND_NS UINT64_C(1000)
#define MS(count) ((count)*MILLISECOND_NS)

/* Together with the library's counters, these are what a report lists. */
/* clang-format off */
#define FEAT_TABLE(ROW) \
    ROW(kills) ROW(clean_stops) ROW(freezes) ROW(power_losses) ROW(kills_then_power_losses) ROW(writes_torn) \
    ROW(writes_reordered) ROW(writes_dropped) ROW(names_dropped) ROW(writes_failed) ROW(writes_short) \
    ROW(syncs_failed) ROW(disk_refusals) ROW(disks_wiped) ROW(backups_restored) ROW(bits_flipped) \
    ROW(segments_lost) ROW(sends_short) ROW(resets) ROW(partitions) ROW(partitions_one_way) \
    ROW(sessions_expired) ROW(provider_replies_lost) ROW(provider_replies_late) \
    ROW(provider_writes_landed_late) ROW(provider_writes_fenced) ROW(provider_states_lost) ROW(joins) \
    ROW(provider_states_restored) ROW(positions_restored) ROW(roles_handed_on) ROW(moves) ROW(disks_hung) ROW(backups_known_as_old) \
    ROW(disconnections) ROW(offloads_finished) ROW(removals) ROW(removals_forced) ROW(flow_changes) \
    ROW(recoveries) ROW(nodes_failed) ROW(nodes_evicted) ROW(primaries_elected) \
    ROW(commits_resolved_by_state) ROW(puts_pushed_back) ROW(flowfiles_over_limit) \
    ROW(flowfiles_in_pieces) ROW(taken_possibly_seen) ROW(taken_possible_duplicate) \
    ROW(taken_in_key_order) ROW(machines_lost) ROW(machines_lost_for_good) ROW(backups_made_good) \
    ROW(pairs_restarted) ROW(stand_ins_opened) ROW(zombies_woken) ROW(deaths_amid_takeover) \
    ROW(deaths_amid_filling) ROW(journal_ends_fetched) ROW(rejoined_without_mirror) \
    ROW(transfers) ROW(flowfiles_moved)
/* clang-format on */

struct feats {
#define FEAT_FIELD(name) uint64_t name;
    FEAT_TABLE(FEAT_FIELD)
#undef FEAT_FIELD
    struct counters counters;
};

extern struct feats feats;

void run_begin(uint64_t seed, bool traces);

/* Differs between any two runs that rolled the dice differently. */
uint64_t run_fingerprint(void);

uint64_t roll(void);
uint64_t roll_between(uint64_t least, uint64_t most);
bool roll_one_in(uint64_t count);

/* Each order of magnitude is as likely as the next. */
uint64_t roll_magnitude(uint64_t least, uint64_t most);

#define ROLL_AMONG(array) ((array)[roll_between(0, COUNT_OF(array) - 1)])

PRINTF_LIKE(1) void trace(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);

/* Zeroed. The run's process ends soon, so little is ever freed. */
void *allocate(size_t size);
void *reallocate(void *memory, size_t size);

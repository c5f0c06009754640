#include "tests/sim/story/nemesis.h"

#include "tests/sim/story/copies.h"
#include "tests/sim/story/host.h"
#include "tests/sim/world/ensemble.h"
#include "tests/sim/world/network.h"

static struct backup {
    struct disk disk;
    uint64_t progress_max; /* Of the store on it. */
} backups[MACHINE_COUNT_MAX];

static uint64_t a_while_ns(void) {
    return roll_magnitude(MS(20), MS(1500));
}

static void afflict(struct host *host, enum ailment ailment) {
    host->machine->until_ns[ailment] = now_ns + a_while_ns();
}

static void restart(struct host *host) {
    host_start(host, roll_one_in(2) ? 0 : a_while_ns());
}

static void restart_in_the_past(struct host *host) {
    excuse_loss_and_repeats(host->ended_ns);
    host_forget_commits(host);
    restart(host);
}

static void restart_damaged(struct host *host) {
    host->may_be_damaged = true;
    restart_in_the_past(host);
}

/* ---- Processes and power ---- */

static void kill_process(struct host *host) {
    feats.kills++;
    host_kill(host);
    restart(host);
}

static void stop_cleanly(struct host *host) {
    feats.clean_stops++;
    host->must_close = true;
}

static void freeze(struct host *host) {
    feats.freezes++;
    afflict(host, FROZEN);
}

static void cut_power(struct host *host) {
    feats.power_losses++;
    host_cut_power(host);
    if (plan.durability == DURABILITY_BUFFERED)
        copies_note_harm(host, HARM_OLDER, false);
    (plan.durability == DURABILITY_BUFFERED ? restart_damaged : restart)(host);
}

/* A slow disk keeps much unsynced, and the second run acts on it if it can. */
static void kill_then_cut_power(struct host *host) {
    feats.kills_then_power_losses++;
    host->machine->until_ns[DISK_SLOW] = now_ns + MS(1000);
    fiber_sleep(roll_between(0, MS(100)));
    host_kill(host);
    host_start(host, 0);
    fiber_sleep(roll_magnitude(MS(5), MS(600)));
    trace("%s: loses power", host->machine->id);
    cut_power(host);
}

static void cut_all_power(struct host *host) {
    (void)host;
    for (size_t i = 0; i < plan.machine_count; i++)
        cut_power(&hosts[i]);
}

static void stall_consumers(struct host *host) {
    host->stalled_until_ns = now_ns + roll_between(MS(300), MS(2000));
}

/* ---- Disks ---- */

static void fail_disk(struct host *host) {
    afflict(host, DISK_FAILING);
}

static void slow_disk(struct host *host) {
    afflict(host, DISK_SLOW);
}

static void hang_disk(struct host *host) {
    feats.disks_hung++;
    host->machine->until_ns[DISK_HUNG] = now_ns + roll_between(MS(500), MS(5000));
}

static void fill_disk(struct host *host) {
    struct disk *disk = &host->machine->disk;
    disk->capacity = disk_used_bytes(disk) + (roll_one_in(2) ? 0 : roll_between(0, 4 * plan.segment_bytes));
    afflict(host, DISK_FULL);
}

static void wipe_disk(struct host *host) {
    feats.disks_wiped++;
    host_cut_power(host);
    copies_note_harm(host, HARM_WIPED, false);
    disk_copy(&host->machine->disk, NULL);
    excuse_loss(host->ended_ns);
    host_forget_commits(host);
    restart(host);
}

/* The first time it takes a backup, and from then on it restores that. */
static const struct backup *back_up(struct host *host) {
    struct backup *backup = &backups[host->machine->index];
    if (backup->disk.names.next == NULL) {
        disk_copy(&backup->disk, &host->machine->disk);
        backup->progress_max = host_progress(host);
        fiber_sleep(roll_magnitude(MS(20), MS(1500)));
    }
    return backup;
}

static void restore_backup(struct host *host) {
    const struct backup *backup = back_up(host);
    feats.backups_restored++;
    trace("%s: is restored", host->machine->id);
    host_cut_power(host);
    copies_note_harm(host, HARM_OLDER, false);
    disk_copy(&host->machine->disk, &backup->disk);
    if (ensemble_progress_of(host->machine) <= backup->progress_max) {
        restart_in_the_past(host);
        return;
    }
    feats.backups_known_as_old++;
    excuse_old_copy(host->ended_ns);
    host_forget_commits(host);
    restart(host);
}

static void flip_bit(struct host *host) {
    host_kill(host);
    feats.bits_flipped += disk_flip_bit(&host->machine->disk);
    restart_damaged(host);
}

static void lose_segment(struct host *host) {
    host_kill(host);
    feats.segments_lost += disk_lose_segment(&host->machine->disk);
    restart_damaged(host);
}

/* ---- What a second copy is for. None of these excuses anything. ---- */

/* It waits a while for the promise to hold, since few instants of so short a story would do. */
static bool await_whole_copy(const struct host *host) {
    for (int tries = 0; plan.copies > 1 && tries < 40 && !is_calm() && !copies_may_lose(host); tries++)
        fiber_sleep(roll_between(MS(1), MS(30)));
    return plan.copies > 1 && copies_may_lose(host);
}

static void lose_machine(struct host *host) {
    if (!await_whole_copy(host))
        return;
    trace("%s: is lost with its disk", host->machine->id);
    feats.machines_lost++;
    host_cut_power(host);
    copies_note_harm(host, HARM_WIPED, true);
    disk_copy(&host->machine->disk, NULL);
    if (!plan.is_steady && host != &hosts[0] && roll_one_in(3)) {
        feats.machines_lost_for_good++;
        host->is_retired = host->is_destroyed = true;
    }
    host_start(host, roll_one_in(3) ? 0 : roll_between(MS(20), MS(2500)));
}

/* Returns the buddy, once the mirror has had time to fall behind. */
static struct host *slow_buddy(const struct host *host) {
    if (!await_whole_copy(host))
        return NULL;
    struct host *buddy = copies_buddy_of(host);
    slow_disk(buddy);
    fiber_sleep(roll_between(MS(5), MS(80)));
    return is_calm() ? NULL : buddy;
}

static void lose_after_restart(struct host *host) {
    if (slow_buddy(host) == NULL)
        return;
    feats.kills++;
    host_kill(host);
    host_start(host, 0);
    for (int tries = 0; tries < 200 && !is_calm() && !copies_are_confirmed(host); tries++)
        fiber_sleep(MS(2));
    fiber_sleep(roll_magnitude(MS(1), MS(30)));
    if (!is_calm())
        lose_machine(host);
}

static void lose_while_buddy_restarts(struct host *host) {
    struct host *buddy = slow_buddy(host);
    if (buddy == NULL)
        return;
    for (int tries = 0; tries < 100 && !is_calm() && !copies_are_far_behind(host, buddy); tries++) {
        slow_disk(buddy);
        fiber_sleep(MS(5));
    }
    if (is_calm())
        return;
    (plan.durability == DURABILITY_SYNC ? cut_power : kill_process)(buddy);
    lose_machine(host);
}

static void restore_backup_beside_copy(struct host *host) {
    const struct backup *backup = plan.copies > 1 ? back_up(host) : NULL;
    if (backup == NULL || !await_whole_copy(host) ||
        ensemble_progress_of(host->machine) <= backup->progress_max)
        return;
    trace("%s: is restored", host->machine->id);
    feats.backups_made_good++;
    host_cut_power(host);
    copies_note_harm(host, HARM_OLDER, true);
    disk_copy(&host->machine->disk, &backup->disk);
    restart(host);
}

static void restart_pair(struct host *host) {
    struct host *buddy = copies_buddy_of(host);
    if (buddy == NULL)
        return;
    feats.pairs_restarted++;
    (plan.durability == DURABILITY_SYNC ? cut_power : kill_process)(host);
    fiber_sleep(roll_one_in(2) ? 0 : roll_magnitude(MS(1), MS(200)));
    (plan.durability == DURABILITY_SYNC ? cut_power : kill_process)(buddy);
}

static void freeze_for_long(struct host *host) {
    feats.freezes++;
    host->machine->until_ns[FROZEN] = now_ns + roll_between(MS(700), MS(2500));
}

/* ---- The network and the provider ---- */

static void reset_links(struct host *host) {
    afflict(host, LINKS_FLAKY);
}

static void partition(struct host *host) {
    size_t own = host->machine->index;
    uint64_t until_ns = now_ns + a_while_ns();
    uint64_t cut_off = roll_one_in(3) ? UINT64_MAX : roll();
    enum { OUTWARD = 1, INWARD = 2, BOTH_WAYS = 3 };
    uint64_t ways = roll_between(OUTWARD, BOTH_WAYS);
    feats.partitions++;
    feats.partitions_one_way += ways != BOTH_WAYS;
    for (size_t other = 0; other <= ENSEMBLE; other++) {
        if (other == own || !(cut_off >> other & 1))
            continue;
        if (ways & OUTWARD)
            cut_until_ns[own][other] = MAX(cut_until_ns[own][other], until_ns);
        if (ways & INWARD)
            cut_until_ns[other][own] = MAX(cut_until_ns[other][own], until_ns);
    }
}

static void expire_session(struct host *host) {
    ensemble_expire_session(host->machine);
}

static void depose(struct host *host) {
    (void)host;
    ensemble_depose(roll_one_in(3) ? FLOWRING_COORDINATOR : FLOWRING_PRIMARY);
}

static void lose_replies(struct host *host) {
    afflict(host, PROVIDER_FLAKY);
}

static void lose_cluster_state(struct host *host) {
    (void)host;
    feats.provider_states_lost++;
    /* The only member that knew the position may be one that the others would not wait for. */
    if (hosts_have_a_stranger() || feats.removals > 0)
        excuse_lines_read_again();
    copies_note_second_loss();
    ensemble_lose_state(false);
    excuse_lost_state();
}

static void wipe_and_kill_as_mirror_returns(struct host *host) {
    uint64_t wiped_ns = now_ns;
    trace("%s: is wiped", host->machine->id);
    wipe_disk(host);
    while (!is_calm() && now_ns < wiped_ns + 3 * SECOND_NS && copies_replaced_ns(host) < wiped_ns)
        fiber_sleep(MS(1));
    trace("%s: is killed", host->machine->id);
    if (!is_calm())
        kill_process(host);
}

/* The list of members is then restored by a buddy that does not know that it was given up. */
static void lose_state_behind_buddy(struct host *host) {
    struct host *buddy = await_whole_copy(host) ? copies_buddy_of(host) : NULL;
    if (buddy == NULL)
        return;
    host_kill(buddy);
    for (int tries = 0; tries < 100 && !is_calm() && copies_buddy_of(host) == buddy; tries++)
        fiber_sleep(MS(20));
    fiber_sleep(roll_between(MS(10), MS(100)));
    bool may_be_wiped = plan.outruns_promise && !copies_depend_on(host); /* Only the roster says so. */
    if (!is_calm()) {
        host_kill(host);
        lose_cluster_state(host);
        host_start(host, roll_between(MS(500), MS(3000)));
    }
    host_start(buddy, 0);
    if (!is_calm() && may_be_wiped)
        wipe_and_kill_as_mirror_returns(host);
}

static void restore_cluster_state(struct host *host) {
    (void)host;
    ensemble_back_up();
    fiber_sleep(roll_magnitude(MS(20), MS(600)));
    trace("the cluster state is restored");
    feats.provider_states_restored++;
    copies_note_second_loss();
    ensemble_lose_state(true);
    excuse_lines_read_again();
    excuse_lost_state();
}

/* ---- Choosing ---- */

#define MODE(durability) (1U << (durability))
#define ON_DISK (MODE(DURABILITY_SYNC) | MODE(DURABILITY_BUFFERED))
#define EVERY_MODE (ON_DISK | MODE(DURABILITY_MEMORY))

static const struct fault {
    const char *name;
    void (*strike)(struct host *host);
    unsigned survived_by;
} FAULTS[] = {
    {"is killed", kill_process, ON_DISK},
    {"is stopped", stop_cleanly, ON_DISK},
    {"freezes", freeze, EVERY_MODE},
    {"loses power", cut_power, MODE(DURABILITY_SYNC)},
    {"is about to be killed, and then to lose power", kill_then_cut_power, MODE(DURABILITY_SYNC)},
    {"loses power, with all the others", cut_all_power, MODE(DURABILITY_SYNC)},
    {"stops consuming", stall_consumers, EVERY_MODE},
    {"has a failing disk", fail_disk, EVERY_MODE},
    {"has a slow disk", slow_disk, EVERY_MODE},
    {"has a disk that hangs", hang_disk, EVERY_MODE},
    {"has a full disk", fill_disk, EVERY_MODE},
    {"is wiped", wipe_disk, 0},
    {"goes back to a backup", restore_backup, 0},
    {"has a bit flipped", flip_bit, 0},
    {"loses a segment", lose_segment, 0},
    {"may be lost", lose_machine, ON_DISK},
    {"may be lost", lose_machine, ON_DISK},
    {"may be lost just after a restart", lose_after_restart, ON_DISK},
    {"may be lost while its buddy restarts", lose_while_buddy_restarts, ON_DISK},
    {"may go back to a backup", restore_backup_beside_copy, ON_DISK},
    {"restarts with its buddy", restart_pair, ON_DISK},
    {"freezes for long", freeze_for_long, EVERY_MODE},
    {"has links that reset", reset_links, EVERY_MODE},
    {"is partitioned", partition, EVERY_MODE},
    {"loses its session", expire_session, EVERY_MODE},
    {"sees a leader deposed", depose, EVERY_MODE},
    {"has a flaky provider", lose_replies, EVERY_MODE},
    {"finds the cluster state gone", lose_cluster_state, ON_DISK},
    {"may outlive its buddy, and then the cluster state", lose_state_behind_buddy, ON_DISK},
    {"sees the cluster state backed up", restore_cluster_state, 0},
};

void nemesis_run(void) {
    while (fiber_sleep(roll_between(0, plan.fault_pause_ns)), !is_calm()) {
        struct host *host = &hosts[roll_between(0, plan.machine_count - 1)];
        for (size_t tries = 0; tries < COUNT_OF(FAULTS); tries++) {
            const struct fault *fault = &ROLL_AMONG(FAULTS);
            if ((plan.fault_kinds >> (fault - FAULTS) & 1) &&
                (plan.outruns_promise || (fault->survived_by & MODE(plan.durability)))) {
                trace("%s: %s", host->machine->id, fault->name);
                fault->strike(host);
                break;
            }
        }
    }
}

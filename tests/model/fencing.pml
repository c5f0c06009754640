/*
 * The fencing of docs/internals/mirrors.md: an owner, two buddies and a coordinator. scripts/check-model checks it,
 * and each FAULT_ macro below breaks one rule.
 *
 * Any step may wait for ever, so a freeze, a partition and a lost message need no steps of their own.
 * A journal is a set of records, a bit each, so that a record differs from one that a crash lost at its position.
 */
#ifndef RECORDS
#define RECORDS 2
#endif
#ifndef GENERATIONS
#define GENERATIONS 2
#endif

#define BIT(n) (1 << (n))
#define HAS_ALL(set, part) (((part) & ~(set)) == 0)

/* Members 0 and 1 are the buddies, which get the generations in turn. Generation 0 is none. */
#define OWNER 2
#define NOBODY 3
#define BUDDY(generation) ((generation) % 2)

/* ---- Plans ---- */

/* There is one takeover at most, so its stage also gives the incarnation. */
#define NOT_YET 0
#define UNDER_WAY 1
#define DONE 2
#define RESTORED 3

typedef Plan { byte whole, filling, stage }

#define INCARNATION(plan) (plan.stage != NOT_YET)
#define HAS_TAKEOVER(plan) (plan.stage == UNDER_WAY || plan.stage == DONE)
#define NAMED(plan) ((BIT(plan.whole) | BIT(plan.filling)) & ~1)

Plan stored;
byte last_generation; /* It outlives even a lost roster. */
Plan heard[3]; /* Each member keeps this in its data directory. */
Plan delayed;  /* It arrives when the stored plan may have moved on. One at a time keeps the search small. */
byte delayed_for = NOBODY;
Plan deposed; /* What a coordinator that lost the role still holds. */

/* Reports on their way, as sets of generations. They arrive in any order, or never. */
byte filled, lost;
bool restored;

inline copy(to, from) { to.whole = from.whole; to.filling = from.filling; to.stage = from.stage }
inline clear(plan) { plan.whole = 0; plan.filling = 0; plan.stage = NOT_YET }

/* A member's plans come in order, so a new link ends what the old one carried. */
inline drop_delayed(member) {
    if
    :: delayed_for == member -> delayed_for = NOBODY; clear(delayed)
    :: else
    fi
}

/* ---- Data ---- */

#define DOWN 0
#define HELD 1
#define SERVING 2

byte owner = DOWN;
byte staged, synced;
byte record_count;
bool is_wiped;
byte gate;  /* The generations that hold the gate. */
byte begun; /* The generation that this run has emptied, to fill it. */

byte mirror[2], mirror_generation[2];

#define GIVES(plan, generation) ((NAMED(plan) & BIT(generation)) != 0)
#ifdef FAULT_BUDDY_TAKES_BYTES_AFTER_TAKEOVER
#define ACCEPTS(generation) GIVES(heard[BUDDY(generation)], generation)
#else
#define ACCEPTS(generation) (GIVES(heard[BUDDY(generation)], generation) && !HAS_TAKEOVER(heard[BUDDY(generation)]))
#endif
#define EXISTS(generation) (generation != 0 && mirror_generation[BUDDY(generation)] == generation)
#define MIRROR(generation) (EXISTS(generation) -> mirror[BUDDY(generation)] : 0)

/* ---- The properties. No node can read these variables. ---- */

byte ever_safe;
bool is_stand_in_open;
byte stand_in_has;
bool has_old_store; /* The owner's journal is from before any takeover. */
bool started_after_takeover;

/* Spin prints the text of an assertion that fails, so each has a name. */
bool whole_has_all_that_was_safe = true, stand_in_has_all_that_is_safe = true, old_store_is_not_served = true;

/* While the stored plan says `whole`, that mirror has all that was ever safe. */
active proctype watch() {
end:
    atomic {
        stored.whole != 0 && !HAS_ALL(MIRROR(stored.whole), ever_safe);
        whole_has_all_that_was_safe = false;
        assert(whole_has_all_that_was_safe)
    }
}

/* Once the stand-in is open, nothing that it lacks becomes safe in the old incarnation. */
inline treat_as_safe(records) {
    stand_in_has_all_that_is_safe = !is_stand_in_open || INCARNATION(heard[OWNER]) || HAS_ALL(stand_in_has, records);
    assert(stand_in_has_all_that_is_safe);
    ever_safe = ever_safe | records
}

/* An owner that starts after a takeover does not serve from its old store. */
inline serve() {
    old_store_is_not_served = !(started_after_takeover && has_old_store);
    assert(old_store_is_not_served);
    owner = SERVING;
    has_old_store = !INCARNATION(heard[OWNER]);
    is_wiped = false
}

/* ---- The coordinator ---- */

/* Ends each change. Reports that can change nothing any more would only add states. */
inline store() {
#ifndef FAULT_OLD_GENERATION_COUNTS_AS_FILLED
    filled = filled & NAMED(stored);
#endif
    lost = lost & NAMED(stored)
}

/* The plan is stored anew for a member that dials. That write is conditional, so a deposed coordinator's fails. */
#ifdef FAULT_OLD_PLAN_IS_TOLD_UNSTORED
#define DEPOSED_CAN_TELL true
#else
#define DEPOSED_CAN_TELL false
#endif

inline dial(member) {
    drop_delayed(member);
    if
    :: copy(heard[member], stored)
    :: DEPOSED_CAN_TELL -> copy(heard[member], deposed)
    fi
}

/* Any member may be the only one to have heard of a takeover, so a restoration awaits them all. */
#ifdef FAULT_ROSTER_IS_RESTORED_FROM_ANY_MEMBER
#define KNOWS_LATEST(member) true
#else
#define KNOWS_LATEST(member) \
    (heard[member].stage >= heard[0].stage && heard[member].stage >= heard[1].stage && \
     heard[member].stage >= heard[OWNER].stage)
#endif

inline restore_roster(member) {
    KNOWS_LATEST(member);
    copy(stored, heard[member]);
    delayed_for = NOBODY;
    clear(delayed);
#ifndef FAULT_RESTORED_ROSTER_KEEPS_WHOLE
    if
    :: !HAS_TAKEOVER(stored) -> stored.whole = 0; stored.filling = 0
    :: else
    fi;
#endif
    store()
}

inline delay_for(member) { delayed_for == NOBODY; delayed_for = member; copy(delayed, stored) }

#ifdef FAULT_OLD_GENERATION_COUNTS_AS_FILLED
#define IS_FILLED(generation) ((filled & (BIT(generation + 1) - 1) & ~BIT(stored.whole)) != 0)
#else
#define IS_FILLED(generation) ((filled & BIT(generation)) != 0)
#endif

active proctype coordinator() {
end:
    do
    :: d_step { /* A better buddy is free. */
        !HAS_TAKEOVER(stored) && stored.filling == 0 && last_generation < GENERATIONS &&
            (stored.whole == 0 || BUDDY(stored.whole) != BUDDY(last_generation + 1));
        last_generation++; stored.filling = last_generation; store() }
    :: d_step {
        !HAS_TAKEOVER(stored) && stored.filling != 0 && IS_FILLED(stored.filling);
        filled = filled & ~BIT(stored.filling); stored.whole = stored.filling; stored.filling = 0; store() }
    :: d_step { !HAS_TAKEOVER(stored) && (lost & BIT(stored.whole)); stored.whole = 0; store() }
    :: d_step { !HAS_TAKEOVER(stored) && (lost & BIT(stored.filling)); stored.filling = 0; store() }
    :: d_step { /* The owner only seems to be gone, so this can come at any time. */
        stored.stage == NOT_YET && stored.whole != 0;
        stored.stage = UNDER_WAY; stored.filling = 0; store() }
    :: d_step { stored.stage == UNDER_WAY && is_stand_in_open; stored.stage = DONE; store() }
    :: d_step { stored.stage == DONE && restored; restored = false; stored.stage = RESTORED; stored.whole = 0; store() }
    :: d_step { DEPOSED_CAN_TELL; copy(deposed, stored) }
    :: d_step { delay_for(0) }
    :: d_step { delay_for(1) }
    :: d_step { delay_for(OWNER) }
    :: d_step { restore_roster(0) }
    :: d_step { restore_roster(1) }
    :: d_step { restore_roster(OWNER) }
    od
}

/* ---- The buddies ---- */

/* It deletes a mirror that its plan lacks, and keeps only its own part of the plan. */
inline tidy() {
    heard[me].whole = (BUDDY(heard[me].whole) == me || HAS_TAKEOVER(heard[me]) -> heard[me].whole : 0);
    heard[me].filling = (BUDDY(heard[me].filling) == me -> heard[me].filling : 0);
    if
    :: !GIVES(heard[me], mirror_generation[me]) -> mirror_generation[me] = 0; mirror[me] = 0
    :: else
    fi
}

/* A mirror is what its buddy has synced, so a restart costs a buddy only its link. */
proctype buddy(byte me) {
end:
    do
    :: atomic { dial(me); tidy() }
    :: d_step { delayed_for == me; copy(heard[me], delayed); drop_delayed(me); tidy() }
    :: d_step {
        !is_stand_in_open && heard[me].stage == UNDER_WAY && BUDDY(heard[me].whole) == me;
        is_stand_in_open = true; stand_in_has = mirror[me] }
    od
}

init { atomic { run buddy(0); run buddy(1) } }

/* ---- The owner ---- */

#define WHOLE heard[OWNER].whole
#define FILLING heard[OWNER].filling
#define PASSES(generation) (generation != 0 && (gate & BIT(generation)) -> MIRROR(generation) : 255)

inline stop() {
    owner = DOWN; staged = synced; gate = 0; begun = 0; started_after_takeover = false; drop_delayed(OWNER)
}

inline hear(plan) {
    if
    :: INCARNATION(plan) != INCARNATION(heard[OWNER]) -> copy(heard[OWNER], plan); stop()
    :: else ->
        copy(heard[OWNER], plan);
        gate = (gate | BIT(WHOLE)) & NAMED(plan);
        begun = (begun == FILLING -> begun : 0);
        drop_delayed(OWNER)
    fi
}

/* Ships the first record that the mirror lacks, whether or not the owner has synced it. */
#define UNSHIPPED(generation) (staged & ~MIRROR(generation))
#define CAN_SHIP(generation) (owner == SERVING && EXISTS(generation) && ACCEPTS(generation))
inline ship(generation) {
    mirror[BUDDY(generation)] = MIRROR(generation) | (UNSHIPPED(generation) & -UNSHIPPED(generation))
}

#ifdef FAULT_FILLED_MIRROR_IS_EMPTIED
#define MAY_EMPTY(generation) true
#else
#define MAY_EMPTY(generation) ((gate & BIT(generation)) == 0)
#endif

inline report_lost(generation) {
    owner != DOWN && generation != 0;
#ifdef FAULT_GATE_OPENS_BEFORE_THE_PLAN
    gate = gate & ~BIT(generation);
#endif
    lost = lost | (BIT(generation) & NAMED(stored))
}

active proctype the_owner() {
    byte passing;
end:
    do
    :: atomic {
        owner == DOWN;
        owner = HELD;
        started_after_takeover = INCARNATION(stored);
        dial(OWNER);
        gate = BIT(WHOLE) & ~1;
#ifndef FAULT_REPORT_OUTLIVES_A_RESTART
        /* This run does not know what the last one reported, so the coordinator must not act on that any more. */
        filled = 0; lost = 0; restored = false;
#endif
#ifdef FAULT_REPLAY_COUNTS_AS_SAFE
        treat_as_safe(synced);
#endif
    }
    :: d_step { owner != DOWN; stop() }
    :: d_step { /* A wipe excuses the loss of what had one copy. */
        owner == DOWN;
        staged = 0; synced = 0; is_wiped = true; has_old_store = false; clear(heard[OWNER]);
        ever_safe = (stored.whole == 0 -> 0 : ever_safe) }
    :: d_step { owner != DOWN; hear(stored) }
    :: d_step { owner != DOWN && delayed_for == OWNER; hear(delayed) }

    /* Starting. */
    :: d_step {
        owner == HELD && !HAS_TAKEOVER(heard[OWNER]) && WHOLE == 0;
        ever_safe = (is_wiped -> 0 : ever_safe); serve() }
    :: d_step { /* It fetches what the mirror is ahead by, which is sound only if one is a prefix of the other. */
        owner == HELD && !HAS_TAKEOVER(heard[OWNER]) && EXISTS(WHOLE) && ACCEPTS(WHOLE);
        assert(HAS_ALL(synced, MIRROR(WHOLE)) || HAS_ALL(MIRROR(WHOLE), synced));
        synced = synced | MIRROR(WHOLE); staged = synced; serve() }
    :: d_step {
        owner == HELD && heard[OWNER].stage == DONE && EXISTS(WHOLE);
#ifndef FAULT_OLD_STORE_IS_KEPT
        synced = MIRROR(WHOLE); staged = synced; has_old_store = false; is_wiped = false;
#endif
        restored = true }

    /* Serving. */
    :: d_step {
        owner == SERVING && record_count < RECORDS;
        staged = staged | BIT(record_count); record_count++ }
    :: d_step { owner == SERVING; synced = staged }
    :: d_step { CAN_SHIP(WHOLE); ship(WHOLE) }
    :: d_step { FILLING == begun && CAN_SHIP(begun); ship(begun) }
    :: d_step { /* A mirror that holds the gate only grows, so a late ack would let less through than this. */
        owner == SERVING;
        passing = synced & PASSES(WHOLE) & PASSES(FILLING); treat_as_safe(passing); passing = 0 }

    /* Changing buddies. */
    :: d_step {
        owner == SERVING && FILLING != 0 && ACCEPTS(FILLING) && MAY_EMPTY(FILLING);
        begun = FILLING; mirror_generation[BUDDY(begun)] = begun; mirror[BUDDY(begun)] = 0 }
    :: d_step {
        owner == SERVING && FILLING != 0 && FILLING == begun && HAS_ALL(MIRROR(begun), synced);
#ifndef FAULT_FILLED_MIRROR_DOES_NOT_HOLD_THE_GATE
        gate = gate | BIT(begun);
#endif
        filled = filled | BIT(begun) }
    :: d_step { report_lost(WHOLE) }
    :: d_step { report_lost(FILLING) }
    od
}

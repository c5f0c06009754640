#include "bench/pairs.h"

#include "bench/handshake.h"
#include "bench/report.h"
#include "bench/wait.h"
#include "bench/work.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

struct steering {
    const struct trial_plan *plan;
    bool prints_lines;
    struct pair_table table;
    struct control sender; /* Closed once it is lost. */
    struct flowring_error why_lost;
};

/* ---- One sender ---- */

static bool brief_sender(struct steering *steering, const struct host_port *address,
                         struct flowring_error *error) {
    const struct trial_plan *plan = steering->plan;
    const struct corpus *corpus = plan->corpus;
    struct control *sender = &steering->sender;
    json_t *ready = NULL;

    bool is_ready =
        handshake_dial(sender, address, ROLE_SEND, settings_get(&plan->node, "secret-file"), error) &&
        control_send(sender,
                     json_pack("{so ss sI}", "work", work_to_json(plan), "corpus", corpus->origin,
                               "corpus_bytes", (json_int_t)corpus->size),
                     error) &&
        control_send_bytes(sender, (struct flowring_slice){corpus->bytes, corpus->size}, error) &&
        control_receive(sender, STALL_TIMEOUT_NS, &ready, error);
    json_decref(ready);
    return is_ready;
}

/* Returns whether the answer was a verdict, which is now the pair's. */
static bool take_verdict(struct pair *pair, json_t *answer) {
    bool has_failed = json_object_get(answer, "failure") != NULL;

    if (has_failed)
        error_write(&pair->why_not, "%s", text_field(answer, "failure"));
    pair->report = json_incref(json_object_get(answer, "report"));
    json_decref(answer);
    return has_failed || pair->report != NULL;
}

/* It fails only if the sender is lost. Asking over and over lets each end notice that the other has gone. */
static bool measure_pair(struct control *sender, struct pair *pair, struct flowring_error *error) {
    json_t *answer;

    if (!control_send(sender,
                      json_pack("{so si}", "host", text_to_json(pair->to->host), "port", pair->to->port),
                      error))
        return false;
    do {
        if (!poll_until(NULL, 0, monotonic_ns() + TICK_NS, error) ||
            !control_send(sender, json_object(), error) ||
            !control_receive(sender, STALL_TIMEOUT_NS, &answer, error))
            return false;
    } while (!take_verdict(pair, answer));
    return true;
}

static void lose_sender(struct steering *steering, const struct host_port *address) {
    control_close(&steering->sender);
    error_write(&steering->why_lost, "%s: %s", host_port_format(address->host, address->port).text,
                steering->why_lost.message);
}

/* It fails only if the whole test should end. */
static bool measure_row(struct steering *steering, struct pair *row, struct flowring_error *error) {
    struct control *sender = &steering->sender;
    bool goes_on = true;

    if (!brief_sender(steering, row->from, &steering->why_lost))
        lose_sender(steering, row->from);
    for (struct pair *pair = row; goes_on && pair < row + steering->table.server_count - 1; pair++) {
        if (sender->fd >= 0 && !measure_pair(sender, pair, &steering->why_lost)) {
            lose_sender(steering, row->from);
            /* Nobody is left to say when its receiver listens again. An interrupt is noticed below. */
            poll_until(NULL, 0, monotonic_ns() + SECOND_NS, NULL);
        }
        if (sender->fd < 0 && !interrupted())
            pair->why_not = steering->why_lost;
        goes_on = interrupted() ? FAIL(error, false, "interrupted")
                                : !steering->prints_lines ||
                                      pairs_print_line(steering->plan, &steering->table, pair, error);
    }
    control_hang_up(sender, monotonic_ns() + STALL_TIMEOUT_NS);
    return goes_on;
}

/* ---- The table ---- */

static bool table_init(struct pair_table *table, const struct trial_plan *plan) {
    size_t count = (size_t)plan->receiver_count;

    *table = (struct pair_table){.servers = plan->servers,
                                 .server_count = count,
                                 .pairs = calloc(count * count, sizeof *table->pairs)};
    if (table->pairs == NULL)
        return false;
    for (const struct host_port *from = table->servers; from < table->servers + count; from++)
        for (const struct host_port *to = table->servers; to < table->servers + count; to++)
            if (to != from)
                table->pairs[table->count++] = (struct pair){.from = from, .to = to};
    return true;
}

static void table_fini(struct pair_table *table) {
    for (size_t index = 0; index < table->count; index++)
        json_decref(table->pairs[index].report);
    free(table->pairs);
}

static bool is_whole(const struct pair_table *table, struct flowring_error *error) {
    size_t failed = 0;

    for (size_t index = 0; index < table->count; index++)
        failed += table->pairs[index].report == NULL;
    return failed == 0 || FAIL(error, false, "%zu of %zu pairs could not be measured; the report says why",
                               failed, table->count);
}

/* It would fail every pair alike, and no server is to blame. */
static bool check_secret(const struct trial_plan *plan, struct flowring_error *error) {
    struct handshake_key key;
    bool is_usable = handshake_key_init(&key, settings_get(&plan->node, "secret-file"), error);

    handshake_key_fini(&key);
    return is_usable;
}

bool pairs_run(const struct trial_plan *plan, bool json, struct flowring_error *error) {
    struct steering steering = {.plan = plan, .prints_lines = !json};
    struct pair_table *table = &steering.table;
    bool ok = true;

    if (!check_secret(plan, error))
        return false;
    if (!table_init(table, plan))
        return FAIL(error, false, "out of memory");
    for (size_t first = 0; ok && first < table->count; first += table->server_count - 1)
        ok = measure_row(&steering, &table->pairs[first], error);
    if (json)
        ok = pairs_print_json(table, error) && ok;
    else
        pairs_print_table(table);
    ok = report_flush(error) && ok && is_whole(table, error);
    table_fini(table);
    return ok;
}

#include "bench/tally.h"

#include "bench/wait.h"
#include "node/program/base/json.h"
#include "transport/base/threads.h"

static bool send_samples(struct receiver_tally *tally, struct flowring_error *error) {
    if (tally->sample_count == 0)
        return true;
    json_t *samples = json_array();
    for (size_t index = 0; index < tally->sample_count; index++)
        samples = list_with(samples, count_to_json(tally->samples_ns[index]));
    tally->sample_count = 0;
    return control_send(tally->control, json_pack("{so}", "samples", samples), error);
}

bool tally_sample(struct receiver_tally *tally, uint64_t sent_ns, struct flowring_error *error) {
    uint64_t sample_ns = tally->echo ? sent_ns : monotonic_ns() - sent_ns;

    mutex_lock(&tally->lock);
    tally->samples_ns[tally->sample_count++] = sample_ns;
    bool due = tally->echo || tally->sample_count == COUNT_OF(tally->samples_ns);
    bool ok = !due || send_samples(tally, error);
    mutex_unlock(&tally->lock);
    return ok;
}

bool tally_report(struct receiver_tally *tally, struct flowring_error *error) {
    json_int_t flowfiles = (json_int_t)tally->flowfiles;
    json_int_t bytes = (json_int_t)tally->bytes;
    json_int_t cpu_ns = (json_int_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID);

    mutex_lock(&tally->lock);
    bool ok =
        send_samples(tally, error) &&
        control_send(tally->control,
                     json_pack("{sIsIsI}", "flowfiles", flowfiles, "bytes", bytes, "cpu_ns", cpu_ns), error);
    mutex_unlock(&tally->lock);
    return ok;
}

void tally_report_error(struct receiver_tally *tally, const struct flowring_error *error) {
    mutex_lock(&tally->lock);
    control_send_error(tally->control, error);
    mutex_unlock(&tally->lock);
}

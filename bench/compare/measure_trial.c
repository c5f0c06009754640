#include "bench/compare/measure.h"
#include "bench/trial.h"
#include "transport/base/error.h"

static bool run(const struct trial_plan *plan, struct trial_outcome *outcome, struct flowring_error *error) {
    return trial_run(plan, outcome, error) &&
           (outcome->received.flowfiles > 0 ||
            FAIL(error, false, "nothing was sent in the time; raise --seconds"));
}

bool measure_rate(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    struct trial_outcome outcome;

    if (!run(&measurement->plan, &outcome, error))
        return false;
    *figure = outcome_per_second(&outcome, outcome.received.flowfiles);
    return true;
}

bool measure_back_end_rate(const struct measurement *measurement, double *figure,
                           struct flowring_error *error) {
    struct flowring_io_choice choice = {.size = sizeof choice};

    *figure = NAN;
    return flowring_io_choose(measurement->plan.node.items, &choice, error) != FLOWRING_OK ||
           measure_rate(measurement, figure, error);
}

bool measure_lock_share(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    struct trial_outcome outcome;

    if (!run(&measurement->plan, &outcome, error))
        return false;
    *figure = outcome_share(&outcome, outcome.sender.lock_held_ns);
    return true;
}

static bool measure_latency(const struct measurement *measurement, unsigned thousandths, double *figure,
                            struct flowring_error *error) {
    struct trial_plan plan = measurement->plan;
    struct trial_outcome outcome;

    plan.sample_latency = true;
    if (!run(&plan, &outcome, error))
        return false;
    *figure = (double)histogram_quantile(&outcome.latency_ns, thousandths) / SECOND_NS;
    return true;
}

bool measure_p50(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    return measure_latency(measurement, 500, figure, error);
}

bool measure_p99(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    return measure_latency(measurement, 990, figure, error);
}

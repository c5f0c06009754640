/* What a trial found, on standard output. */
#pragma once

#include "bench/trial.h"

/* The library's settings that bear on a figure, whether given or preset: the sender's choices for both
 * ends, and those with its own tuning. */
struct setting_list settings_of_work(const struct trial_plan *plan);
struct setting_list settings_in_effect(const struct trial_plan *plan);

struct formatted format_bit_rate(double bits_per_second); /* 941 Mbit/s. Each step is 1000. */

/* ---- For people: report_text.c ---- */

void report_print_work(const struct trial_plan *plan, struct setting_list settings);

/* A watcher whose context is the plan. It prints the settings above the first interval. */
bool report_print_interval(void *plan, const struct interval *interval, struct flowring_error *error);
void report_print_summary(const struct trial_plan *plan, const struct trial_outcome *outcome);

/* Sends what has been printed on its way, to be read while the run goes on. */
bool report_flush(struct flowring_error *error);

/* ---- For scripts: report_json.c. NULL stands for lack of memory. ---- */

/* All but the intervals. */
json_t *report_json(const struct trial_plan *plan, const struct trial_outcome *outcome);
bool report_print_json(const struct trial_plan *plan, const struct trial_outcome *outcome,
                       const interval_list *intervals, struct flowring_error *error);

/* The settings that every case of a comparison shares too. */
json_t *plan_json(const struct trial_plan *plan);

/* Prints it, and takes it over. */
bool print_json_report(json_t *report, struct flowring_error *error);

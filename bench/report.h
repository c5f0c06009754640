#pragma once

#include "bench/trial.h"

/* Each prints the settings in effect and the outcome to standard output. */
void report_print_text(const struct trial_plan *plan, const struct trial_outcome *outcome);
bool report_print_json(const struct trial_plan *plan, const struct trial_outcome *outcome,
                       struct flowring_error *error);

/* The settings that every case of a comparison shares too. */
json_t *plan_json(const struct trial_plan *plan);

/* Prints it to standard output, and takes it over. NULL stands for lack of memory. */
bool print_json_report(json_t *report, struct flowring_error *error);

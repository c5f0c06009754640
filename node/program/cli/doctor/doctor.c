
#include "node/program/cli/doctor/checks.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/manage/mirrors.h"
#include "transport/base/text.h"

static const char *const VERDICT_NAMES[VERDICT_COUNT] = {"ok", "warning", "failure"};

static void check_settings(struct doctor *doctor) {
    const struct conf *conf = &doctor->plan->conf;

    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == CONF_WARNING)
            report(doctor, VERDICT_WARNING, "%s", entry->value);
}

/* One that does not apply to these settings finds nothing. */
static const struct {
    const char *name;
    check *run;
} CHECKS[] = {
    {"settings", check_settings},
    {"kernel", check_kernel},
    {"lockable-memory", check_lockable_memory},
    {"descriptors", check_descriptors},
    {"data-dir", check_data_dir},
    {"disk-space", check_disk_space},
    {"sync-time", check_sync_time},
    {"copies", check_copies},
    {"mirror-space", check_mirror_space},
    {"mirrors", check_mirrors},
    {"set-aside", check_set_aside},
    {"secret", check_secret},
    {"certificate", check_certificate},
    {"flow", check_flow},
    {"ports", check_ports},
    {"links", check_links},
    {"cluster-dir", check_cluster_dir},
    {"zookeeper", check_zookeeper},
};

void report(struct doctor *doctor, enum verdict verdict, const char *format, ...) {
    char message[FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(message, format);
    doctor->counts[verdict]++;
    if (doctor->plan->options.json)
        doctor->findings =
            list_with(doctor->findings, json_pack("{ss ss so}", "check", doctor->check, "verdict",
                                                  VERDICT_NAMES[verdict], "message", text_to_json(message)));
    else
        print_line(stdout, "%-7s  %-15s  %s", VERDICT_NAMES[verdict], doctor->check, message);
}

/* The library has checked the value, and takes it in any letter case and between blanks. */
bool doctor_setting_is(const struct doctor *doctor, const char *name, const char *words) {
    return word_index(slice_trim(flowring_text(doctor_setting(doctor, name))), words) >= 0;
}

static void print_summary(const struct doctor *doctor) {
    unsigned failures = doctor->counts[VERDICT_FAILURE];
    unsigned warnings = doctor->counts[VERDICT_WARNING];

    if (failures > 0)
        printf("\n%u failure%s would stop a node with these settings.\n", failures, failures == 1 ? "" : "s");
    else if (warnings > 0)
        printf("\nA node can run with these settings, despite %u warning%s.\n", warnings,
               warnings == 1 ? "" : "s");
    else
        printf("\nA node can run with these settings.\n");
}

static bool print_json(json_t *value) {
    struct command_job job = {0};

    if (!job_print_json(&job, value))
        complain("%s", job.failure.message);
    return !has_failed(&job.failure);
}

static bool examine(const struct node_plan *plan) {
    struct doctor doctor = {.plan = plan, .findings = plan->options.json ? json_array() : NULL};

    doctor.node_runs = data_dir_is_in_use(doctor_setting(&doctor, "data-dir"));
    plan_load_network(plan, &doctor.network, &doctor.network_failure);
    for (size_t index = 0; index < COUNT_OF(CHECKS); index++) {
        doctor.check = CHECKS[index].name;
        CHECKS[index].run(&doctor);
    }
    plan_unload_network(&doctor.network);
    bool is_fit = doctor.counts[VERDICT_FAILURE] == 0;
    if (plan->options.json)
        return print_json(json_pack("{sb so}", "ok", is_fit, "findings", doctor.findings)) && is_fit;
    print_summary(&doctor);
    return is_fit;
}

int doctor_main(int argc, char **argv) {
    struct node_plan plan = {.syntax = &DOCTOR_SYNTAX};
    int exit_status;

    if (plan_make(&plan, argc, argv, &exit_status))
        exit_status = examine(&plan) ? EXIT_SUCCESS : EXIT_FAILURE;
    else if (exit_status == EXIT_FAILURE && plan.options.json)
        print_json(json_pack("{sb so}", "ok", false, "error", text_to_json(plan.conf.failure.message)));
    plan_free(&plan);
    return exit_status;
}

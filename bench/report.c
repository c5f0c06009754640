#include "bench/report.h"

static void add_settings(struct setting_list *shown, const struct setting_list *given,
                         enum flowring_option_scope scope, const char *name_or_group) {
    const struct flowring_option *option;

    for (size_t index = 0; (option = flowring_option_at(scope, index)) != NULL; index++) {
        const char *value = settings_get(given, option->name);
        if (value != NULL &&
            (strcmp(option->name, name_or_group) == 0 || strcmp(option->group, name_or_group) == 0))
            settings_set(shown, option->name, value);
    }
}

struct setting_list settings_of_work(const struct trial_plan *plan) {
    struct setting_list shown = {0};

    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "durability");
    settings_set(&shown, "copies", plan_has_two_copies(plan) ? "2" : "1");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "strategy");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "compress");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "max-bytes");
    return shown;
}

struct setting_list settings_in_effect(const struct trial_plan *plan) {
    struct setting_list shown = settings_of_work(plan);

    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "tls");
    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "link");
    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "tuning");
    return shown;
}

struct formatted format_bit_rate(double bits_per_second) {
    static const char *const units[] = {"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"};
    struct formatted result;
    double value = bits_per_second;
    size_t unit = 0;

    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, units[unit]);
    return result;
}

#include "bench/pairs.h"
#include "bench/report.h"
#include "node/program/base/json.h"

enum { CELL_WIDTH = 9 };

static struct long_text server_name(const struct host_port *server) {
    return host_port_format(server->host, server->port);
}

static bool has_failed(const struct pair *pair) {
    return pair->why_not.message[0] != '\0';
}

static double figure(const struct pair *pair, const char *name) {
    double value = json_number_value(json_object_get(pair->report, name));

    return value > 0 && value < 0x1p63 ? value : 0;
}

static double wire_rate(const struct pair *pair) {
    return figure(pair, "wire_bits_per_second");
}

static double fastest_rate(const struct pair_table *table) {
    double fastest = 0;

    for (size_t index = 0; index < table->count; index++)
        fastest = MAX(fastest, wire_rate(&table->pairs[index]));
    return fastest;
}

/* The median would not do: one slow machine of three is in most of the pairs. */
static bool is_slow(const struct pair *pair, double fastest) {
    return pair->report != NULL && wire_rate(pair) < fastest * 2 / 3;
}

/* ---- For people ---- */

static int name_width(const struct pair_table *table) {
    size_t width = 0;

    for (size_t index = 0; index < table->server_count; index++)
        width = MAX(width, strlen(server_name(&table->servers[index]).text));
    return (int)width;
}

bool pairs_print_line(const struct trial_plan *plan, const struct pair_table *table, const struct pair *pair,
                      struct flowring_error *error) {
    int width = name_width(table);

    if (pair == table->pairs) {
        report_print_work(plan, settings_of_work(plan));
        printf("%-*s  %-*s %12s %13s %13s %12s  %s\n", width, "From", width, "To", "Flowfiles/s", "Content",
               "On the wire", "Retransmits", "Link");
    }
    printf("%-*s  %-*s ", width, server_name(pair->from).text, width, server_name(pair->to).text);
    if (pair->report == NULL)
        print_line(stdout, " failed: %s", pair->why_not.message);
    else
        print_line(stdout, "%12s %11s/s %13s %12s  %.8s",
                   format_count((uint64_t)figure(pair, "flowfiles_per_second")).text,
                   format_bytes((uint64_t)figure(pair, "bytes_per_second")).text,
                   format_bit_rate(wire_rate(pair)).text,
                   format_count(count_field(pair->report, "retransmits")).text,
                   text_field(pair->report, "link"));
    return report_flush(error);
}

static void print_cell(const struct pair *pair, double fastest) {
    double megabits = wire_rate(pair) / 1e6;

    if (pair->report == NULL)
        printf("%*s ", CELL_WIDTH, has_failed(pair) ? "failed" : "untested");
    else
        printf("%*.*f%c", CELL_WIDTH, megabits < 10 ? 2 : 0, megabits, is_slow(pair, fastest) ? '*' : ' ');
}

static void print_slowest(const struct pair_table *table, double fastest) {
    const struct pair *slowest = NULL;

    for (const struct pair *pair = table->pairs; pair < table->pairs + table->count; pair++)
        if (pair->report != NULL && (slowest == NULL || wire_rate(pair) < wire_rate(slowest)))
            slowest = pair;
    if (slowest == NULL || fastest == 0)
        return;
    printf("\nThe slowest is from %s to %s, at %.0f%% of the fastest.\n", server_name(slowest->from).text,
           server_name(slowest->to).text, 100 * wire_rate(slowest) / fastest);
    if (is_slow(slowest, fastest))
        printf("A star marks each that is under two thirds of the fastest.\n");
}

void pairs_print_table(const struct pair_table *table) {
    const struct pair *pair = table->pairs;
    double fastest = fastest_rate(table);
    int width = name_width(table);

    printf("\nMbit/s on the wire, from each row to each column\n%*s", width + 3, "");
    for (size_t to = 0; to < table->server_count; to++)
        printf("%*zu ", CELL_WIDTH, to + 1);
    for (size_t from = 0; from < table->server_count; from++) {
        printf("\n%2zu %-*s", from + 1, width, server_name(&table->servers[from]).text);
        for (size_t to = 0; to < table->server_count; to++) {
            if (to == from)
                printf("%*s ", CELL_WIDTH, "-");
            else
                print_cell(pair++, fastest);
        }
    }
    printf("\n");
    print_slowest(table, fastest);
}

/* ---- For scripts ---- */

static json_t *pair_json(const struct pair *pair, double fastest) {
    json_t *object = json_pack("{so so}", "from", text_to_json(server_name(pair->from).text), "to",
                               text_to_json(server_name(pair->to).text));

    if (pair->report == NULL)
        return object_with(
            object, "error",
            text_to_json(has_failed(pair) ? pair->why_not.message : "the test was interrupted"));
    object = object_with(object, "slow", json_boolean(is_slow(pair, fastest)));
    return object_with(object, "report", json_incref(pair->report));
}

bool pairs_print_json(const struct pair_table *table, struct flowring_error *error) {
    double fastest = fastest_rate(table);
    json_t *servers = json_array();
    json_t *pairs = json_array();

    for (size_t index = 0; index < table->server_count; index++)
        servers = list_with(servers, text_to_json(server_name(&table->servers[index]).text));
    for (size_t index = 0; index < table->count; index++)
        pairs = list_with(pairs, pair_json(&table->pairs[index], fastest));
    return print_json_report(json_pack("{so so}", "servers", servers, "pairs", pairs), error);
}

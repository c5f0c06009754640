/*
 * flowring-describe prints the program's tables for the manual page, bash's completion and docs/reference/.
 * It is built but not installed. packaging/fill-reference and scripts/write-reference add the prose.
 */
#include "node/program/admin/metrics.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/node/options.h"
#include "node/program/flow/types.h"
#include "transport/base/counters.h"

#include <ctype.h>
#include <stdio.h>

/* ---- The manual page ---- */

/* Every line is led by a character of no width, so that none is taken for a request. */
static void print_roff(const char *text, size_t size) {
    fputs("\\&", stdout);
    for (const char *end = text + size; text < end; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '^'  ? "\\(ha"
                             : *text == '~'  ? "\\(ti"
                                             : NULL;
        if (escape != NULL)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

static void print_in_font(char font, const char *before, const char *text) {
    printf("%s\\f%c", before, font);
    print_roff(text, strlen(text));
    fputs("\\fR", stdout);
}

/* Prose is filled anew. An indented line is a row of a table or an example, and keeps its spaces. */
static void print_paragraphs(const char *text) {
    puts(".PP");
    for (size_t size; *text != '\0'; text += size + (text[size] == '\n')) {
        bool is_laid_out = *text == ' ';
        size = strcspn(text, "\n");
        fputs(size == 0 ? ".PP" : is_laid_out ? ".nf\n" : "", stdout);
        if (size > 0)
            print_roff(text, size);
        puts(is_laid_out ? "\n.fi" : "");
    }
}

static void print_manual(const struct command_syntax *syntax) {
    struct flag flag;

    print_in_font('B', ".SS flowring ", syntax->name);
    print_in_font('B', "\n\\fBflowring\\fR ", syntax->name);
    print_in_font('I', " [\\fIOPTION\\fR...] ", syntax->operands != NULL ? syntax->operands : "");
    putchar('\n');
    print_paragraphs(syntax->description);
    for (size_t index = 0; flags_at(syntax, index, &flag); index++) {
        print_in_font('B', ".TP\n\\fB\\-\\-", flag.name);
        if (flag.argument != NULL)
            print_in_font('I', " ", flag.argument);
        print_in_font('R', "\n", flag_describe(&flag).text);
        putchar('\n');
    }
    if (syntax->epilogue != NULL)
        print_paragraphs(syntax->epilogue);
}

/* ---- Completion: one branch of a case statement ---- */

static void print_quoted(const char *text) {
    putchar('\'');
    for (; text != NULL && *text != '\0'; text++)
        printf(*text == '\'' ? "'\\'%c" : "%c", *text);
    putchar('\'');
}

static void print_completion(const struct command_syntax *syntax) {
    struct flag flag;

    printf("    %s)\n        operands=", syntax->name);
    print_quoted(syntax->operands);
    for (size_t index = 0; flags_at(syntax, index, &flag); index++) {
        printf("\n        options[--%s]=", flag.name);
        print_quoted(flag.argument);
    }
    puts("\n        ;;");
}

/* ---- The generated parts of docs/reference/ ---- */

#define THREE_COLUMNS "|---|---|---|\n"

/* Text for a cell of a table. Help is plain text, but for what it has between backticks. */
PRINTF_LIKE(1) static void print_escaped(const char *format, ...) {
    char text[2048];
    bool is_code = false;

    FORMAT_ARGUMENTS(text, format);
    for (const char *at = text; *at != '\0'; at++) {
        is_code ^= *at == '`';
        printf(strchr(is_code ? "|" : "|$*<~", *at) != NULL ? "\\%c" : "%c", *at);
    }
}

/* Ends one cell, and prints the next, which is empty for NULL. */
static void print_code_cell(const char *text) {
    fputs(" | ", stdout);
    if (text != NULL)
        print_escaped("`%s`", text);
}

/* A flag has its dashes and its value. A setting is a name, with the value in a column of its own. */
static void print_flag(const struct flag *flag, bool is_setting) {
    fputs("| ", stdout);
    if (is_setting) {
        printf("`%s`", flag->name);
        print_code_cell(flag->argument != NULL ? flag->argument : "true|false");
    } else {
        print_escaped(flag->argument != NULL ? "`--%s %s`" : "`--%s`", flag->name, flag->argument);
    }
    print_code_cell(is_setting && flag->argument == NULL && flag->preset == NULL ? "false" : flag->preset);
    fputs(" | ", stdout);
    print_escaped("%s", flag->help);
    if (flag->type == FLAG_COUNT && flag->max != 0 && flag->max != UINT16_MAX)
        printf(" At most %s.", format_count(flag->max).text);
    puts(" |");
}

/* ---- Settings ---- */

#define SETTINGS_HEAD "\n| Setting | Value | Default | Meaning |\n|---" THREE_COLUMNS

static void begin_group(const char *group) {
    printf("\n### %c%s\n" SETTINGS_HEAD, toupper(group[0]), group + 1);
}

static void print_library_settings(enum flowring_option_scope scope, bool is_for_flows) {
    const struct flowring_option *option;
    const char *group = "queue"; /* That is the first group of its scope, and needs no heading. */
    char help[1024];

    for (size_t index = 0; (option = flowring_option_at(scope, index)) != NULL; index++) {
        const char *reworded = settings_find(NODE_SETTINGS.rewordings, option->name);
        if (strcmp(option->group, group) != 0 && is_for_flows)
            continue;
        if (strcmp(option->group, group) != 0)
            begin_group(group = option->group);
        if (reworded != NULL)
            snprintf(help, sizeof help, "In `flowring node`: %s In the library: %s", reworded, option->help);
        print_flag(&(struct flag){option->name, .argument = option->argument, .preset = option->preset,
                                  .help = reworded != NULL ? help : option->help},
                   true);
    }
}

static void markdown_settings(void) {
    puts("\n## Node settings\n\n`flowring node` and the library both take these.");
    print_library_settings(FLOWRING_NODE_OPTIONS, false);
    puts("\n## Settings of the program\n\nOnly `flowring node` takes these. The library has no flow engine, "
         "log or web port.");
    for (const struct flag *flag = NODE_SETTINGS.flags; flag->name != NULL; flag++) {
        if (flag->group != NULL)
            begin_group(flag->group);
        print_flag(flag, true);
    }
    fputs(
        "\n## Queue settings\n\nA flow file and the library both take these, for each queue.\n" SETTINGS_HEAD,
        stdout);
    print_library_settings(FLOWRING_QUEUE_OPTIONS, false);
}

/* ---- Commands ---- */

static void print_flags(const struct flag *flags) {
    if (flags->name != NULL)
        fputs("\n| Flag | Default | Meaning |\n" THREE_COLUMNS, stdout);
    for (; flags->name != NULL; flags++)
        print_flag(flags, false);
}

/* Indented lines are a table or an example, so they become a block of code. */
static void print_help_text(const char *text) {
    bool is_block = false;

    putchar('\n');
    for (size_t size; *text != '\0'; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        if (is_block != (*text == ' '))
            puts("```");
        is_block = *text == ' ';
        size_t indent = strspn(text, " ");
        printf("%.*s\n", (int)(size - indent), text + indent);
    }
    if (is_block)
        puts("```");
}

static void print_borrowed(const struct command_syntax *syntax) {
    size_t index = 0;
    struct flag flag;

    while (syntax->flags[index].name != NULL)
        index++;
    fputs("\nIt also takes these [settings](settings.md) as flags:", stdout);
    for (const char *separator = ""; flags_at(syntax, index, &flag); index++, separator = ",") {
        const char *usual = settings_get(&(struct setting_list){0}, flag.name);
        printf("%s `--%s`", separator, flag.name);
        if (flag.preset != NULL && (usual == NULL || strcmp(flag.preset, usual) != 0))
            printf(" (here `%s` by default)", flag.preset);
    }
    puts(".");
}

static void markdown_command_list(void) {
    puts("\n| Command | What it is for |\n|---|---|");
    for (const struct subcommand *command = COMMANDS; command->syntax != NULL; command++)
        printf("| [`flowring %s`](#flowring-%s) | %s |\n", command->syntax->name, command->syntax->name,
               command->summary);
    puts("\n## Common flags\n\nThe commands that look after a cluster share these.");
    print_flags(JOB_FLAGS);
}

static void markdown_command(const struct command_syntax *syntax) {
    printf("\n## flowring %s\n\n```\nflowring %s [OPTION...]", syntax->name, syntax->name);
    printf(syntax->operands != NULL ? " %s\n```\n" : "\n```\n", syntax->operands);
    print_help_text(syntax->description);
    print_flags(syntax->flags);
    if (syntax->shared_flags == JOB_FLAGS)
        puts("\nIt takes the [common flags](#common-flags).");
    else if (syntax->shared_flags == NODE_SETTINGS.flags)
        puts("\nIt also takes every [setting of a node](settings.md) as a flag.");
    else if (syntax->borrowed != NULL)
        print_borrowed(syntax);
    if (syntax->epilogue != NULL)
        print_help_text(syntax->epilogue);
}

/* ---- Metrics ---- */

static void print_metric(struct metric metric) {
    if (metric.group != NULL)
        printf("\n## %s\n\n| Metric | Type | Labels | Meaning |\n|---" THREE_COLUMNS, metric.group);
    printf("| `" METRIC_PREFIX "%s` | %s |", metric.name, metric_type(&metric));
    for (const char *const *label = metric.labels; *label != NULL; label++)
        printf(" `%s`%s", *label, label[1] != NULL ? "," : "");
    printf(" | %s |\n", metric.help);
}

static void markdown_metrics(void) {
#define COUNTER_ROW(name, help) metric_of_counter(#name, help),
    struct metric counters[] = {COUNTER_TABLE(COUNTER_ROW)};

    for (const struct metric *metric = METRICS; metric->help != NULL; metric++)
        print_metric(*metric);
    counters[0].group = "This node's counters";
    for (size_t index = 0; index < COUNT_OF(counters); index++)
        print_metric(counters[index]);
}

/* ---- Flow keys ---- */

static void print_keys(const struct processor_key *keys) {
    fputs("\n| Key | Value | Default | Meaning |\n|---" THREE_COLUMNS, stdout);
    for (const struct processor_key *key = keys; key->name != NULL; key++) {
        printf("| `%s` | ", key->name);
        for (const char *const *choice = key->choices; choice != NULL && *choice != NULL; choice++)
            printf("`%s`%s", *choice, choice[1] == NULL ? "" : choice[2] == NULL ? " or " : ", ");
        if (key_names_queues(key))
            printf("the name of a queue%s", key->kind == KEY_TO           ? ", or a list"
                                            : key->kind == KEY_TO_OR_DROP ? ", a list, or `drop`"
                                                                          : "");
        else if (key->choices == NULL && key->example != NULL)
            print_escaped("such as `%s`", key->example);
        print_code_cell(key->preset);
        fputs(key->is_required ? "required | " : " | ", stdout);
        print_escaped("%s", key->help);
        puts(" |");
    }
}

static void markdown_flow_keys(void) {
    fputs("\n## Queue keys\n\nEach entry under `queues` is a name with these keys, all of which may be left "
          "out.\n" SETTINGS_HEAD,
          stdout);
    print_library_settings(FLOWRING_QUEUE_OPTIONS, true);
    puts("\n## Common processor keys\n\nEach entry under `processors` takes these keys, and those of its "
         "type.");
    print_keys(COMMON_KEYS);
    for (const struct processor_type *const *type = PROCESSOR_TYPES; *type != NULL; type++) {
        printf("\n## %s\n\n%s The default of `run-on` is `%s`.\n", (*type)->name, (*type)->summary,
               (*type)->run_on == RUN_ON_PRIMARY ? "primary" : "all");
        print_keys((*type)->keys);
    }
}

static const struct {
    const char *name;
    void (*print_first)(void); /* Either may be NULL. */
    void (*print_command)(const struct command_syntax *syntax);
} PARTS[] = {
    {"man", NULL, print_manual},
    {"bash", NULL, print_completion},
    {"commands", markdown_command_list, markdown_command},
    {"settings", markdown_settings, NULL},
    {"metrics", markdown_metrics, NULL},
    {"flow-keys", markdown_flow_keys, NULL},
};

int main(int argc, char **argv) {
    for (size_t index = 0; argc == 2 && index < COUNT_OF(PARTS); index++) {
        if (strcmp(argv[1], PARTS[index].name) != 0)
            continue;
        if (PARTS[index].print_first != NULL)
            PARTS[index].print_first();
        for (size_t at = 0; PARTS[index].print_command != NULL && COMMANDS[at].syntax != NULL; at++)
            PARTS[index].print_command(COMMANDS[at].syntax);
        return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    fputs("Usage: flowring-describe man|bash|commands|settings|metrics|flow-keys\n", stderr);
    return EXIT_USAGE;
}

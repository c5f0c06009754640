#include "node/program/base/flags.h"

#include "node/program/base/spelling.h"
#include "transport/base/error.h"

#include <errno.h>

enum { ROWS_MAX = 128, HELP_INDENT = 28, HELP_WIDTH = 100 };

/* A flag of either origin. For a borrowed one only the texts of `flag` are set. */
struct flag_row {
    struct flag flag;
    const struct borrowed_flag *borrowed;
};

struct parser {
    const struct command_syntax *syntax;
    void *config;
    struct arguments *arguments;
    struct flag_row rows[ROWS_MAX];
    size_t row_count;
    struct flowring_error error;
};

void settings_set(struct setting_list *list, const char *name, const char *value) {
    size_t index = 0;
    while (list->items[index].name != NULL && strcmp(list->items[index].name, name) != 0)
        index++;
    ASSERT(index < SETTINGS_MAX);
    list->items[index] = (struct flowring_setting){name, value};
}

const char *settings_find(const struct flowring_setting *settings, const char *name) {
    for (; settings != NULL && settings->name != NULL; settings++)
        if (strcmp(settings->name, name) == 0)
            return settings->value;
    return NULL;
}

const char *settings_get(const struct setting_list *list, const char *name) {
    const char *value = settings_find(list->items, name);
    const struct flowring_option *option;

    if (value != NULL)
        return value;
    for (enum flowring_option_scope scope = FLOWRING_NODE_OPTIONS; scope <= FLOWRING_QUEUE_OPTIONS; scope++)
        for (size_t index = 0; (option = flowring_option_at(scope, index)) != NULL; index++)
            if (strcmp(option->name, name) == 0)
                return option->preset;
    return NULL;
}

bool io_choice_settle(struct setting_list *node) {
    struct flowring_io_choice choice = {.size = sizeof choice};
    struct flowring_error error;

    if (flowring_io_choose(node->items, &choice, &error) != FLOWRING_OK) {
        complain("%s", error.message);
        return false;
    }
    if (choice.note[0] != '\0')
        complain("%s", choice.note);
    bool is_epoll = strcmp(choice.io, "epoll") == 0;
    settings_set(node, "io", is_epoll ? "epoll" : "uring"); /* The list keeps the pointer. */
    if (is_epoll) {
        settings_set(node, "sqpoll", "false");
        settings_set(node, "zero-copy", "false");
    }
    return true;
}

int usage_error(const struct command_syntax *syntax, const char *format, ...) {
    char message[1024];

    FORMAT_ARGUMENTS(message, format);
    complain("%s", message);
    fprintf(stderr, "Try 'flowring %s --help'.\n", syntax->name);
    return EXIT_USAGE;
}

/* ---- The rows ----------------------------------------------------------------------------------- */

static const struct flag_row *find_row(const struct parser *parser, const char *name) {
    for (size_t index = 0; index < parser->row_count; index++)
        if (strcmp(parser->rows[index].flag.name, name) == 0)
            return &parser->rows[index];
    return NULL;
}

static void add_row(struct parser *parser, struct flag_row row) {
    ASSERT(parser->row_count < ROWS_MAX);
    if (find_row(parser, row.flag.name) == NULL)
        parser->rows[parser->row_count++] = row;
}

static void borrow_rows(struct parser *parser, const struct borrowed_flag *borrowed) {
    const struct flowring_option *option;

    for (size_t index = 0; (option = flowring_option_at(borrowed->scope, index)) != NULL; index++) {
        struct flag flag = {.name = option->name,
                            .argument = option->argument,
                            .preset = borrowed->preset != NULL ? borrowed->preset : option->preset,
                            .help = settings_find(parser->syntax->rewordings, option->name),
                            .group = option->group,
                            .nifi_key = option->nifi_key};
        if (flag.help == NULL)
            flag.help = option->help;
        if (strcmp(option->name, borrowed->name) == 0 || strcmp(option->group, borrowed->name) == 0)
            add_row(parser, (struct flag_row){flag, borrowed});
    }
}

static void gather_rows(struct parser *parser) {
    for (const struct flag *flag = parser->syntax->flags; flag->name != NULL; flag++)
        add_row(parser, (struct flag_row){.flag = *flag});
    for (const struct flag *flag = parser->syntax->shared_flags; flag && flag->name; flag++)
        add_row(parser, (struct flag_row){.flag = *flag});
    for (const struct borrowed_flag *borrowed = parser->syntax->borrowed; borrowed && borrowed->name;
         borrowed++)
        borrow_rows(parser, borrowed);
}

bool flags_at(const struct command_syntax *syntax, size_t index, struct flag *flag) {
    struct parser parser = {.syntax = syntax};

    gather_rows(&parser);
    if (index < parser.row_count)
        *flag = parser.rows[index].flag;
    return index < parser.row_count;
}

/* ---- Values ------------------------------------------------------------------------------------- */

#define REFUSE(parser, ...) FAIL(&(parser)->error, false, __VA_ARGS__)

static bool append_text(struct parser *parser, text_list *list, const char *text) {
    return ARRAY_APPEND(list, text) || REFUSE(parser, "out of memory");
}

static bool parse_choice(struct parser *parser, const struct flag *flag, const char *text, int *choice) {
    const char *word = flag->argument;

    for (*choice = 0; word != NULL && *word != '\0'; ++*choice) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncmp(word, text, length) == 0)
            return true;
        word += length + (word[length] == '|');
    }
    return REFUSE(parser, "--%s takes %s, not \"%s\"", flag->name, flag->argument, text);
}

static bool parse_number(struct parser *parser, const struct flag *flag, const char *text, uint64_t *number) {
    struct flowring_error cause;
    char with_unit[64];

    if (flag->type == FLAG_COUNT) {
        errno = 0;
        *number = strtoull(text, NULL, 10);
        if (text[strspn(text, "0123456789")] != '\0' || errno != 0)
            return REFUSE(parser, "--%s takes a whole number, not \"%s\"", flag->name, text);
        return true;
    }
    if (flag->type == FLAG_DURATION && text[strspn(text, "0123456789.")] == '\0' &&
        snprintf(with_unit, sizeof with_unit, "%ss", text) < (int)sizeof with_unit)
        text = with_unit;
    if ((flag->type == FLAG_SIZE ? flowring_parse_size : flowring_parse_duration)(text, number, &cause) !=
        FLOWRING_OK)
        return REFUSE(parser, "--%s: %s", flag->name, cause.message);
    return true;
}

static bool check_range(struct parser *parser, const struct flag *flag, const char *text, uint64_t number) {
    if (number >= flag->min && (flag->max == 0 || number <= flag->max))
        return true;
    uint64_t limit = number < flag->min ? flag->min : flag->max;
    struct formatted shown = flag->type == FLAG_SIZE       ? format_bytes(limit)
                             : flag->type == FLAG_DURATION ? format_duration(limit)
                                                           : format_count(limit);
    return REFUSE(parser, "--%s must be at %s %s, not %s", flag->name, number < flag->min ? "least" : "most",
                  shown.text, text);
}

static bool store_setting(struct parser *parser, enum flowring_option_scope scope, const char *name,
                          const char *text) {
    const struct flowring_setting setting[] = {{name, text}, {NULL, NULL}};
    struct flowring_error cause;

    if (flowring_settings_check(scope, setting, &cause) != FLOWRING_OK)
        return REFUSE(parser, "--%s", cause.message); /* It starts with the setting's name. */
    settings_set(scope == FLOWRING_NODE_OPTIONS ? &parser->arguments->node : &parser->arguments->queue, name,
                 text);
    return true;
}

static bool store(struct parser *parser, const struct flag_row *row, const char *text) {
    const struct flag *flag = &row->flag;

    if (*text == '\0')
        return REFUSE(parser, "--%s cannot be empty", flag->name);
    if (row->borrowed != NULL)
        return store_setting(parser, row->borrowed->scope, flag->name, text);
    void *field = (char *)parser->config + flag->offset;
    switch (flag->type) {
    case FLAG_SWITCH:
        *(bool *)field = strcmp(text, "true") == 0;
        return *(bool *)field || strcmp(text, "false") == 0 ||
               REFUSE(parser, "--%s takes true or false, not \"%s\"", flag->name, text);
    case FLAG_TEXT:
        *(const char **)field = text;
        return true;
    case FLAG_LIST:
        return append_text(parser, field, text);
    case FLAG_CHOICE:
        return parse_choice(parser, flag, text, field);
    default:
        return parse_number(parser, flag, text, field) && check_range(parser, flag, text, *(uint64_t *)field);
    }
}

/* ---- Help --------------------------------------------------------------------------------------- */

static void print_wrapped(const char *text, int column) {
    while (*text != '\0') {
        int length = (int)strcspn(text, " ");
        if (column > HELP_INDENT && column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

struct long_text flag_describe(const struct flag *flag) {
    bool shows_preset = flag->argument != NULL && flag->preset != NULL;

    return text_format(shows_preset ? "%s Default: %s." : "%s", flag->help, flag->preset);
}

static void print_flag(const struct flag *flag) {
    int column = printf("  --%s", flag->name);

    if (flag->argument != NULL)
        column += printf(" %s", flag->argument);
    if (column > HELP_INDENT - 2) {
        putchar('\n');
        column = 0;
    }
    print_wrapped(flag_describe(flag).text, column);
}

/* Help lists these apart, since few people need them. */
static bool is_tuning(const struct flag *flag) {
    return flag->group != NULL && strcmp(flag->group, "tuning") == 0;
}

static void print_flags(const struct parser *parser, bool of_tuning, const char *heading) {
    for (size_t index = 0, printed = 0; index < parser->row_count; index++) {
        if (is_tuning(&parser->rows[index].flag) != of_tuning)
            continue;
        if (printed++ == 0)
            fputs(heading, stdout);
        print_flag(&parser->rows[index].flag);
    }
}

static void print_help(const struct parser *parser) {
    const struct command_syntax *syntax = parser->syntax;

    printf("Usage: flowring %s [OPTION...]", syntax->name);
    if (syntax->operands != NULL)
        printf(" %s", syntax->operands);
    printf("\n\n%s\n\nOptions:\n", syntax->description);
    print_flags(parser, false, "");
    print_flag(&(struct flag){.name = "help", .help = "Print this text."});
    print_flags(parser, true, "\nTuning:\n");
    if (syntax->epilogue != NULL)
        printf("\n%s\n", syntax->epilogue);
}

/* ---- Parsing ------------------------------------------------------------------------------------ */

static bool refuse_unknown(struct parser *parser, const char *word, const char *name) {
    struct suggestion suggestion = {.typed = name};

    for (size_t index = 0; index < parser->row_count; index++)
        suggestion_consider(&suggestion, parser->rows[index].flag.name);
    suggestion_consider(&suggestion, "help");
    int length = (int)strcspn(word, "=");
    if (suggestion.best == NULL)
        return REFUSE(parser, "unknown option %.*s", length, word);
    return REFUSE(parser, "unknown option %.*s; did you mean --%s?", length, word, suggestion.best);
}

static bool store_given(struct parser *parser, const struct flag_row *row, const char *text) {
    settings_set(&parser->arguments->given, row->flag.name, text);
    return store(parser, row, text);
}

/* Takes the option at **words, and the word after it if that is its value. */
static bool parse_option(struct parser *parser, char ***words) {
    const char *word = **words;
    const char *start = word + strspn(word, "-");
    const char *equals = strchr(start, '=');
    char name[64];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    const struct flag_row *row = start == word + 2 ? find_row(parser, name) : NULL;
    if (row == NULL)
        return refuse_unknown(parser, word, name);
    if (equals != NULL)
        return store_given(parser, row, equals + 1);
    if (row->flag.argument == NULL)
        return store_given(parser, row, "true");

    /* Otherwise "--out --json" would quietly make a directory of that name. */
    const char *value = *++*words;
    if (value == NULL || (strncmp(value, "--", 2) == 0 && find_row(parser, value + 2) != NULL))
        return REFUSE(parser, "--%s needs a value: --%s %s", name, name, row->flag.argument);
    return store_given(parser, row, value);
}

static bool parse_words(struct parser *parser, char **words) {
    bool options_ended = false;

    for (size_t index = 0; index < parser->row_count; index++) {
        const struct flag_row *row = &parser->rows[index];
        const char *preset = row->borrowed != NULL ? row->borrowed->preset : row->flag.preset;
        if (preset != NULL && !store(parser, row, preset))
            return false;
    }
    for (; *words != NULL; words++) {
        const char *word = *words;
        if (!options_ended && strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!options_ended && word[0] == '-' && word[1] != '\0') {
            if (!parse_option(parser, &words))
                return false;
        } else if (parser->syntax->operands == NULL) {
            return REFUSE(parser, "unexpected argument \"%s\"", word);
        } else if (!append_text(parser, &parser->arguments->operands, word)) {
            return false;
        }
    }
    return true;
}

bool flags_parse(const struct command_syntax *syntax, int argc, char **argv, void *config,
                 struct arguments *arguments, int *exit_status) {
    struct parser parser = {.syntax = syntax, .config = config, .arguments = arguments};

    *arguments = (struct arguments){0};
    gather_rows(&parser);
    for (const struct flag *flag = syntax->flags; flag->name != NULL; flag++)
        if (flag->type == FLAG_LIST)
            *(text_list *)((char *)config + flag->offset) = (text_list){0};

    *exit_status = EXIT_SUCCESS;
    for (int index = 1; index < argc && strcmp(argv[index], "--") != 0; index++) {
        if (strcmp(argv[index], "--help") == 0 || strcmp(argv[index], "-h") == 0) {
            print_help(&parser);
            return false;
        }
    }
    if (!parse_words(&parser, argv + 1))
        *exit_status = usage_error(syntax, "%s", parser.error.message);
    return *exit_status == EXIT_SUCCESS;
}

bool flags_set(const struct command_syntax *syntax, void *config, struct arguments *arguments,
               const char *name, const char *text, struct flowring_error *error) {
    struct parser parser = {.syntax = syntax, .config = config, .arguments = arguments};

    gather_rows(&parser);
    const struct flag_row *row = find_row(&parser, name);
    bool stored = row != NULL ? store(&parser, row, text) : refuse_unknown(&parser, name, name);
    *error = parser.error;
    return stored;
}

void flags_free(const struct command_syntax *syntax, void *config, struct arguments *arguments) {
    for (const struct flag *flag = syntax->flags; flag->name != NULL; flag++)
        if (flag->type == FLAG_LIST)
            free(((text_list *)((char *)config + flag->offset))->items);
    free(arguments->operands.items);
}

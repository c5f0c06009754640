/*
 * flowring-describe prints the program's tables for the manual page, bash's completion and docs/reference/.
 * It is built but not installed. packaging/fill-reference and scripts/write-reference add the prose.
 */
#include "node/program/cli/commands.h"
#include "node/program/describe/markdown.h"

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

#include "node/program/admin/exposition.h"

#include "node/program/base/json.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static bool is_counter(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix != NULL && strcmp(suffix, "_total") == 0;
}

static FILE *stream_for(struct exposition *exposition, const char *name, const char *help) {
    struct metric *metric = exposition->metrics;

    for (; metric < exposition->metrics + exposition->count; metric++)
        if (strcmp(metric->name, name) == 0)
            return metric->stream;
    assert(exposition->count < METRIC_COUNT_MAX && strlen(name) < sizeof metric->name &&
           strpbrk(help, "\\\n") == NULL);
    if ((metric->stream = open_memstream(&metric->text, &metric->size)) == NULL)
        return NULL;
    exposition->count++;
    snprintf(metric->name, sizeof metric->name, "%s", name);
    fprintf(metric->stream, "# HELP flowring_%s %s\n# TYPE flowring_%s %s\n", name, help, name,
            is_counter(name) ? "counter" : "gauge");
    return metric->stream;
}

/* Prometheus drops a whole scrape for one byte that is not UTF-8, so those are spelt as in the status. */
static bool print_label(FILE *stream, const char *name, const char *value) {
    json_t *text = text_to_json(value);

    if (text == NULL)
        return false;
    fprintf(stream, "%s=\"", name);
    for (const char *at = json_string_value(text); *at != '\0'; at++) {
        if (strchr("\\\"\n", *at) != NULL)
            fputc('\\', stream);
        fputc(*at == '\n' ? 'n' : *at, stream);
    }
    fputc('"', stream);
    json_decref(text);
    return true;
}

void expose(struct exposition *exposition, const char *name, const char *const *labels, double value,
            const char *help) {
    FILE *stream = stream_for(exposition, name, help);

    if (stream == NULL) {
        exposition->lacks_memory = true;
        return;
    }
    fprintf(stream, "flowring_%s", name);
    for (const char *const *label = labels; label != NULL && *label != NULL; label += 2) {
        fputc(label == labels ? '{' : ',', stream);
        exposition->lacks_memory |= !print_label(stream, label[0], label[1]);
    }
    fprintf(stream, "%s %.16g\n", labels != NULL ? "}" : "", value);
}

static bool close_stream(FILE *stream) {
    bool is_whole = !ferror(stream);
    return fclose(stream) == 0 && is_whole;
}

char *exposition_finish(struct exposition *exposition, size_t *size) {
    char *text = NULL;
    FILE *whole = open_memstream(&text, size);
    bool is_whole = whole != NULL && !exposition->lacks_memory;

    for (struct metric *metric = exposition->metrics; metric < exposition->metrics + exposition->count;
         metric++) {
        is_whole = close_stream(metric->stream) && is_whole && metric->text != NULL &&
                   fputs(metric->text, whole) >= 0;
        free(metric->text);
    }
    if (whole != NULL && close_stream(whole) && is_whole)
        return text;
    free(text);
    return NULL;
}

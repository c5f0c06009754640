#include "bench/corpus.h"

#include "transport/base/error.h"

#include <errno.h>

/* The generated size is far past lz4's window, so that repeating it does not flatter compression. */
enum { GENERATED_BYTES = 4 << 20, LINE_BYTES_MAX = 256 };

static void generate_random(struct corpus *corpus) {
    unsigned short seed[3] = {1, 2, 3};

    for (; corpus->size < GENERATED_BYTES; corpus->size += sizeof(int32_t))
        memcpy(corpus->bytes + corpus->size, &(int32_t){(int32_t)jrand48(seed)}, sizeof(int32_t));
}

static void generate_log(struct corpus *corpus) {
    static const char *const methods[] = {"GET", "GET", "POST", "PUT"};
    static const char *const resources[] = {"orders", "users", "invoices", "search"};
    static const char *const outcomes[] = {"200 OK", "200 OK", "304 Not Modified", "404 Not Found"};
    unsigned short seed[3] = {1, 2, 3};

    for (long line = 0; corpus->size < GENERATED_BYTES; line++) {
        long choices = nrand48(seed);
        corpus->size += (size_t)snprintf(
            (char *)corpus->bytes + corpus->size, LINE_BYTES_MAX,
            "2024-03-01T10:%02ld:%02ld.%03ldZ web-%02ld INFO http.access: %s /api/v1/%s/%ld %s in %ld ms\n",
            line / 60000, line / 1000 % 60, line % 1000, choices & 31, methods[choices >> 5 & 3],
            resources[choices >> 7 & 3], nrand48(seed) % 100000, outcomes[choices >> 9 & 3],
            choices >> 11 & 255);
    }
}

static bool append_file(struct corpus *corpus, const char *path, struct flowring_error *error) {
    FILE *file = fopen(path, "rbe");

    if (file == NULL)
        return FAIL(error, false, "cannot open the corpus %s: %s", path, strerror(errno));
    corpus->size += fread(corpus->bytes + corpus->size, 1, CORPUS_BYTES_MAX - corpus->size, file);
    bool read = !ferror(file) || FAIL(error, false, "cannot read the corpus %s: %s", path, strerror(errno));
    fclose(file);
    return read;
}

bool corpus_init(struct corpus *corpus, const text_list *paths, bool random, struct flowring_error *error) {
    *corpus = (struct corpus){.bytes = malloc(CORPUS_BYTES_MAX)};
    if (corpus->bytes == NULL)
        return FAIL(error, false, "out of memory for the corpus");
    if (paths->count == 0) {
        corpus->origin = random ? "random bytes" : "generated log text";
        (random ? generate_random : generate_log)(corpus);
        return true;
    }
    corpus->origin = "files";
    bool read = true;
    for (size_t index = 0; read && index < paths->count; index++)
        read = append_file(corpus, paths->items[index], error);
    if (read && corpus->size > 0)
        return true;
    corpus_fini(corpus);
    return read && FAIL(error, false, "the corpus is empty; give --corpus a file with something in it");
}

void corpus_fini(struct corpus *corpus) {
    free(corpus->bytes);
    *corpus = (struct corpus){0};
}

bool corpus_gather_paths(text_list *paths, const text_list *operands, bool random,
                         struct flowring_error *error) {
    if (paths->count > 0 && random)
        return FAIL(error, false, "--corpus and --random both choose the content; give one of them");
    if (operands->count == 0)
        return true;
    if (paths->count == 0)
        return FAIL(error, false, "unexpected argument \"%s\"; files go after --corpus", operands->items[0]);
    ARRAY_EACH (path, operands)
        if (!ARRAY_APPEND(paths, *path))
            return FAIL(error, false, "out of memory");
    return true;
}

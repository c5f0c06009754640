/* The file that says which format a data directory has, which one it is, and whose. */
#include "transport/base/checksum.h"
#include "transport/journal/internal.h"

#include <errno.h>
#include <inttypes.h>

#define IDENTITY_DRAFT_NAME "store.new"
#define FORMAT_RETRY_NS SECOND_NS

#define FORMAT_PREFIX "flowring store\nformat "
#define ID_PREFIX "\nid "
#define NODE_PREFIX "\nnode "

enum { IDENTITY_BYTES_MAX = 512 };

struct identity_text {
    char text[IDENTITY_BYTES_MAX];
    size_t size;
};

static struct identity_text identity_format(const struct identity *identity) {
    struct identity_text file;
    file.size = (size_t)snprintf(
        file.text, sizeof file.text,
        FORMAT_PREFIX "%" PRIu64 ID_PREFIX "%016" PRIx64 "-%016" PRIx64 NODE_PREFIX "%s\n", identity->format,
        identity->directory_id.high, identity->directory_id.low, identity->node_id);
    uint64_t sum = checksum(file.text, file.size, 0);
    file.size += (size_t)snprintf(file.text + file.size, sizeof file.text - file.size,
                                  "checksum %016" PRIx64 "\n", sum);
    return file;
}

static uint64_t number_after(char **at, const char *prefix, int base) {
    return starts_with(*at, prefix) ? strtoull(*at + strlen(prefix), at, base) : 0;
}

/* Returns whether it is intact, which is whether what was read writes back the same. */
static bool identity_parse(struct identity_text file, struct identity *identity) {
    char *at = file.text;
    *identity = (struct identity){.format = number_after(&at, FORMAT_PREFIX, 10)};
    identity->directory_id.high = number_after(&at, ID_PREFIX, 16);
    identity->directory_id.low = number_after(&at, "-", 16);
    if (starts_with(at, NODE_PREFIX)) {
        at += strlen(NODE_PREFIX);
        memcpy(identity->node_id, at, MIN(strcspn(at, "\n"), NAME_SIZE - 1));
    }
    struct identity_text expected = identity_format(identity);
    return identity->format <= FORMAT_MAX &&
           slice_equal((struct flowring_slice){file.text, file.size},
                       (struct flowring_slice){expected.text, expected.size});
}

/* A newer release would have written a checksum of its own. */
static bool has_flipped_format(struct identity_text file, char right_digit) {
    struct identity identity;
    char *digit = file.text + strlen(FORMAT_PREFIX);
    unsigned flipped = (unsigned char)*digit ^ (unsigned char)right_digit;
    *digit = right_digit;
    return __builtin_popcount(flipped) == 1 && identity_parse(file, &identity);
}

enum flowring_status journal_check_format(struct flowring_slice bytes, const char *directory,
                                          struct flowring_error *error) {
    struct identity_text file = {.size = MIN(bytes.size, sizeof file.text - 1)};
    bytes_copy((uint8_t *)file.text, (struct flowring_slice){bytes.data, file.size});
    struct identity identity;
    if (identity_parse(file, &identity) || identity.format <= FORMAT_MAX)
        return FLOWRING_OK;
    for (int format = FORMAT_PLAIN; format <= FORMAT_MAX; format++)
        if (has_flipped_format(file, (char)('0' + format)))
            return FLOWRING_OK;
    return FAIL(error, FLOWRING_INVALID,
                "%s has format %" PRIu64 ", and this release reads only up to %d; use a newer flowring",
                directory, identity.format, FORMAT_MAX);
}

enum flowring_status identity_adopt(struct journal *journal, struct flowring_id directory_id,
                                    const char *node_id, struct flowring_error *error) {
    if (journal->config.node_id != NULL && strcmp(node_id, journal->config.node_id) != 0)
        return FAIL(error, FLOWRING_INVALID,
                    "%s belongs to the node \"%s\", not \"%s\"; use that id, or another data-dir",
                    journal->config.directory, node_id, journal->config.node_id);
    name_copy(journal->node_id, node_id);
    journal->directory_id = directory_id;
    return FLOWRING_OK;
}

static int read_text(struct io *io, int directory, struct identity_text *file, uint64_t *size) {
    int fd = io->system->open(io, directory, IDENTITY_NAME, false);
    int64_t result = fd < 0 ? fd : io->system->size(io, fd);
    *size = result > 0 ? (uint64_t)result : 0;
    *file = (struct identity_text){.size = MIN(*size, sizeof file->text - 1)};
    if (result >= 0)
        result = io_read_all(io, fd, file->text, file->size, 0);
    io_close(io, &fd);
    return (int)result;
}

int identity_read(struct io *io, int directory, struct identity *identity) {
    struct identity_text file;
    uint64_t size;
    int result = read_text(io, directory, &file, &size);
    return result < 0 || identity_parse(file, identity) ? result : -EBADMSG;
}

enum flowring_status identity_load(struct journal *journal, bool *is_intact, uint64_t *size,
                                   struct flowring_error *error) {
    struct identity_text file;
    struct identity identity;
    int result = read_text(journal->runtime->io, journal->directory, &file, size);

    *is_intact = false;
    if (result == -ENOENT)
        return FLOWRING_OK;
    if (result < 0)
        return FAIL_SYSTEM(error, -result, "cannot read %s/" IDENTITY_NAME, journal->config.directory);
    if (!(*is_intact = identity_parse(file, &identity)))
        return journal_check_format((struct flowring_slice){file.text, file.size}, journal->config.directory,
                                    error);
    journal->format = identity.format;
    return identity_adopt(journal, identity.directory_id, identity.node_id, error);
}

struct identity identity_of(const struct journal *journal) {
    struct identity identity = {journal->format, journal->directory_id, ""};
    name_copy(identity.node_id, journal->node_id);
    return identity;
}

int identity_write(struct io *io, int directory, const struct identity *identity) {
    struct identity_text file = identity_format(identity);
    int result = file_write_part(io, directory, IDENTITY_DRAFT_NAME, true, 0,
                                 (struct flowring_slice){file.text, file.size});
    if (result >= 0)
        result = io->system->rename(io, directory, IDENTITY_DRAFT_NAME, IDENTITY_NAME);
    return result < 0 ? result : io_sync(io, directory);
}

static int store_format(const struct journal *journal, uint64_t format) {
    struct identity identity = identity_of(journal);
    identity.format = format;
    return identity_write(journal->runtime->io, journal->directory, &identity);
}

enum flowring_status identity_create(struct journal *journal, struct flowring_error *error) {
    int result = store_format(journal, journal->format);
    if (result < 0)
        return FAIL_SYSTEM(error, -result, "cannot write %s/" IDENTITY_NAME, journal->config.directory);
    return FLOWRING_OK;
}

/* ---- A later format, which the file must name before anything relies on it ---- */

void journal_want_format(struct journal *journal, uint64_t format) {
    uint64_t coming = journal->format_change.wanted != 0 ? journal->format_change.wanted : journal->format;
    if (coming == format || coming == FORMAT_MIRRORED || journal_is_in_memory(journal))
        return;
    journal->format_change.wanted = format;
    runtime_wake(journal->runtime);
}

static int change_format(struct io_request *request) {
    const struct journal *journal = CONTAINER_OF(request, struct journal, format_change.request);
    return store_format(journal, journal->format_change.storing);
}

static void on_format_changed(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, format_change.request);
    struct format_change *change = &journal->format_change;
    change->retry_ns = request->result == 0 ? 0 : journal->runtime->now_ns + FORMAT_RETRY_NS;
    if (request->result == 0)
        journal->format = change->storing;
    if (journal->format == change->wanted)
        change->wanted = 0;
}

void identity_step(struct journal *journal) {
    struct format_change *change = &journal->format_change;
    if (change->wanted == 0 || change->request.pending ||
        !runtime_reached(journal->runtime, change->retry_ns))
        return;
    change->storing = change->wanted;
    io_submit_call(journal->runtime->io, &change->request, change_format, on_format_changed);
}

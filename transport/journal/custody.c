/*
 * The journal's hold on its data directory: no other process has it, and the next start would find it.
 *
 * A descriptor outlives its name, so writes go on succeeding after the directory or a segment is deleted,
 * renamed, replaced or mounted over. Each write therefore carries the segment's whole path, which the back
 * end checks. If that fails, nothing more becomes durable, and the node saves what it can and stops.
 */
#include "transport/journal/internal.h"

#include <errno.h>
#include <inttypes.h>

#define LOCK_NAME "lock"
#define RESCUE_DRAFT_NAME "rescued.new"
#define PATROL_NS SECOND_NS

/* Long enough for whatever deletes or moves the files to finish, so that the verdict sees all of it. */
#define DOUBT_NS (250 * MILLISECOND_NS)

/* ---- Taking it ---- */

/* Under NFS only this lock reaches other machines. */
static int lock_file(struct journal *journal, bool create) {
    struct io *io = journal->runtime->io;
    if (journal->custody.lock < 0)
        journal->custody.lock = io->system->lock_file(io, journal->directory, LOCK_NAME, create);
    return journal->custody.lock;
}

static bool directory_is_in_place(const struct journal *journal) {
    struct io *io = journal->runtime->io;
    return io->system->is_at(io, journal->directory, AT_FDCWD, journal->custody.directory);
}

enum flowring_status custody_take(struct journal *journal, struct flowring_error *error) {
    struct custody *custody = &journal->custody;
    struct io *io = journal->runtime->io;
    const char *path = journal->config.directory;
    int result = journal->directory = io->system->lock_directory(io, path);
    if (result >= 0 && lock_file(journal, false) == -EWOULDBLOCK)
        result = -EWOULDBLOCK;
    if (result < 0)
        return journal_explain_lock(result, path, error);

    /* A process may be unable to reach its own working directory from the root. */
    if (io->system->absolute_path(io, path, custody->directory) < 0 || !directory_is_in_place(journal))
        (void)snprintf(custody->directory, sizeof custody->directory, "%s", path);
    return FLOWRING_OK;
}

/* A disk that is full, or has no locks, must still drain. */
enum flowring_status custody_confirm(struct journal *journal, struct flowring_error *error) {
    int result = lock_file(journal, true);
    if (result == -EWOULDBLOCK)
        return journal_explain_lock(result, journal->config.directory, error);
    if (result < 0 && result != -ENOSPC && result != -EDQUOT) {
        struct flowring_error cause;
        error_write_system(&cause, -result, "cannot lock %s/" LOCK_NAME, journal->config.directory);
        RUNTIME_BULLETIN(journal->runtime, "%s; see that no other machine uses that directory",
                         cause.message);
    }
    return FLOWRING_OK;
}

/* ---- Keeping it ---- */

bool custody_doubt(struct journal *journal, int result) {
    struct custody *custody = &journal->custody;
    if (result != -ESTALE && (result != -ENOENT || directory_is_in_place(journal)))
        return false;
    if (!custody->is_in_doubt)
        custody->verdict_ns = journal->runtime->now_ns + DOUBT_NS;
    custody->is_in_doubt = true;
    runtime_wake(journal->runtime);
    return true;
}

static void on_patrolled(struct io_request *request) {
    custody_doubt(CONTAINER_OF(request, struct journal, custody.patrol), request->result);
}

void custody_init(struct custody *custody) {
    custody->lock = -1;
    custody->patrol = (struct io_request){.kind = IO_VERIFY, .path = custody->segment, .done = on_patrolled};
}

const char *custody_watch(struct journal *journal, const struct segment *segment) {
    struct custody *custody = &journal->custody;
    (void)snprintf(custody->segment, sizeof custody->segment, "%s/%s", custody->directory,
                   segment_name(segment->number).text);
    custody->patrol.fd = segment->fd;
    return custody->segment;
}

void custody_patrol(struct journal *journal) {
    struct custody *custody = &journal->custody;
    struct runtime *runtime = journal->runtime;
    if (journal->writer.request.pending)
        custody->patrol_ns = runtime->now_ns + PATROL_NS;
    if (custody->patrol.pending || !runtime_reached(runtime, custody->patrol_ns))
        return;
    custody->patrol_ns = runtime->now_ns + PATROL_NS;
    io_submit(runtime->io, &custody->patrol);
}

/* ---- Losing it. These block, since the node is about to stop. ---- */

static int copy_segment(struct journal *journal, int to) {
    const struct segment *segment = journal->writer.segment;
    struct io *io = journal->runtime->io;
    uint64_t end = journal_is_synced(journal) ? io_block_ceiling(segment->written) : segment->written;
    uint8_t *bytes = pages_allocate(MIB);
    int result = bytes == NULL ? -ENOMEM : io->system->allocate(io, to, journal->config.segment_bytes);
    for (uint64_t offset = 0; result >= 0 && offset < end; offset += MIB) {
        size_t size = MIN(MIB, end - offset);
        if ((result = io_read_all(io, segment->fd, bytes, size, offset)) >= 0)
            result = io_write_all(io, to, bytes, size, offset);
    }
    free(bytes);
    return result < 0 ? result : io_sync(io, to);
}

/* Gives the segment being written a name in that directory. Its descriptor is all that is left of it. */
static int rescue(struct journal *journal, int directory) {
    struct io *io = journal->runtime->io;
    int fd = io->system->open(io, directory, RESCUE_DRAFT_NAME, true);
    int result = fd < 0 ? fd : copy_segment(journal, fd);
    io_close(io, &fd);
    if (result >= 0)
        result = io->system->rename(io, directory, RESCUE_DRAFT_NAME,
                                    segment_name(journal->writer.segment->number).text);
    if (result < 0) /* A partial copy is of no use, and does no harm if it stays. */
        (void)io->system->remove(io, directory, RESCUE_DRAFT_NAME);
    struct identity identity = identity_of(journal);
    return result < 0 ? result : identity_write(io, directory, &identity);
}

static void rescue_in_place(struct journal *journal, struct flowring_error *verdict) {
    struct file_name name = segment_name(journal->writer.segment->number);
    int result = rescue(journal, journal->directory);
    if (result < 0)
        error_write_system(verdict, -result,
                           "%s/%s was deleted or replaced while in use, and cannot be put back",
                           journal->config.directory, name.text);
    else
        error_write(verdict,
                    "%s/%s was deleted or replaced while in use; the node has put it back, so start it again",
                    journal->config.directory, name.text);
}

/* The rescue gets a new name, since someone may be about to put another directory at the old one. */
static void rescue_beside(struct journal *journal, struct flowring_error *verdict) {
    struct io *io = journal->runtime->io;
    const char *old = journal->custody.directory;
    char path[sizeof journal->custody.segment];
    int size = (int)strlen(old);
    while (size > 1 && old[size - 1] == '/')
        size--;
    uint32_t tag = 0;
    int result = io->system->random(io, &tag, sizeof tag);
    (void)snprintf(path, sizeof path, "%.*s.rescued-%08" PRIx32, size, old, tag);

    int directory = result < 0 ? result : io->system->lock_directory(io, path);
    result = directory < 0 ? directory : rescue(journal, directory);
    io_close(io, &directory);
    if (result < 0)
        error_write_system(verdict, -result,
                           "the data directory %s was deleted while in use, and what it held is lost; cannot "
                           "save its newest segment beside it",
                           journal->config.directory);
    else
        error_write(verdict,
                    "the data directory %s was deleted or replaced while in use; its newest segment is "
                    "saved, and any older "
                    "ones are lost. To go on from that segment, give the directory's name to %s",
                    journal->config.directory, path);
}

void custody_judge(struct journal *journal) {
    struct io *io = journal->runtime->io;
    struct flowring_error verdict;
    (void)io_await(io, &journal->writer.request);
    const struct segment *segment = journal->writer.segment;
    bool has_name = segment == NULL || io->system->is_at(io, segment->fd, journal->directory,
                                                         segment_name(segment->number).text);
    bool is_in_place = directory_is_in_place(journal);

    if (has_name)
        error_write(&verdict,
                    "the data directory %s was moved, replaced or mounted over while in use; all that "
                    "the node acknowledged is in the original, so %sstart it again",
                    journal->config.directory, is_in_place ? "" : "put that back and ");
    else if (is_in_place)
        rescue_in_place(journal, &verdict);
    else
        rescue_beside(journal, &verdict);
    runtime_fail(journal->runtime, FLOWRING_SYSTEM, &verdict);
}

void custody_check(struct journal *journal) {
    if (journal->runtime->failure == FLOWRING_OK &&
        (journal->custody.is_in_doubt || io_is_astray(journal->runtime->io, &journal->custody.patrol)))
        custody_judge(journal);
}

/* The journal on a real ring and a real disk, with a spy that keeps a copy of each file as it was last
 * synced. */
#include "tests/internal/runtime.h"
#include "tests/support/scratch.h"
#include "transport/io/linux.h"
#include "transport/journal/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static struct runtime runtime;
static struct journal journal;
static void (*submit_to_ring)(struct io *io, struct io_request *request);
static bool syncs_fail;

/* The owner's whole state is how many operations it has seen. Each is its own number. */
static uint64_t count;

static const char *synced_copy_of(const struct stat *file) {
    return scratch_path("synced/%llu", (unsigned long long)file->st_ino);
}

static void copy_write(const struct stat *file, const struct io_request *request) {
    directory_create(scratch_path("synced"));
    int copy = open(synced_copy_of(file), O_WRONLY | O_CREAT, 0600);
    cr_assert_gt(pwritev(copy, request->vectors, (int)request->vector_count, (off_t)request->offset), 0);
    cr_assert_eq(close(copy), 0);
}

static void copy_whole(int fd, const struct stat *file) {
    size_t size;
    const char *bytes = file_read(scratch_text("/proc/self/fd/%d", fd), &size);
    file_write(synced_copy_of(file), bytes, size);
}

static void spy_on_submit(struct io *io, struct io_request *request) {
    struct stat file;
    bool syncs = request->kind == IO_WRITE_SYNCED && fstat(request->fd, &file) == 0;
    if (syncs && syncs_fail)
        request->fd = -1;
    else if (syncs)
        copy_write(&file, request);
    submit_to_ring(io, request);
}

static int spy_on_sync(struct io *io, int fd) {
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
        copy_whole(fd, &file);
    return linux_system.sync(io, fd);
}

static void lose_power(void) {
    glob_t files;
    cr_assert_eq(glob(scratch_path("data/*"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat file;
        size_t size = 0;
        cr_assert_eq(stat(files.gl_pathv[i], &file), 0);
        const char *bytes = path_exists(synced_copy_of(&file)) ? file_read(synced_copy_of(&file), &size) : "";
        file_write(files.gl_pathv[i], bytes, size);
    }
    globfree(&files);
}

static void checkpoint(void *context, struct rope *operations) {
    (void)context;
    encode_number(&operations->encoder, count);
    encode_slice(&operations->encoder, flowring_text(""));
}

static bool replay(void *context, struct flowring_slice operations) {
    (void)context;
    for (struct decoder decoder = decoder_of(operations); decoder.left > 0;) {
        uint64_t number = decode_number(&decoder);
        cr_assert(count == 0 || number == count || number == count + 1, "there is a gap");
        count = number;
        decode_slice(&decoder);
    }
    return true;
}

static enum flowring_status try_open(enum durability durability, struct flowring_error *error) {
    count = 0;
    runtime.failure = FLOWRING_OK;
    enum flowring_status status = journal_read(
        &journal, &runtime,
        &(struct journal_config){scratch_path("data"), "node", durability, 64 * KIB, .hold = HOLD_NEVER},
        &(struct journal_owner){NULL, checkpoint, replay}, error);
    return status == FLOWRING_OK ? journal_resume(&journal, error) : status;
}

static void open_journal(enum durability durability) {
    struct flowring_error error;
    cr_assert_eq(try_open(durability, &error), FLOWRING_OK, "%s", error.message);
}

static void append(size_t padding_bytes) {
    static const uint8_t padding[4 * KIB];
    struct encoder operation = {0};
    encode_number(&operation, count + 1);
    encode_slice(&operation, (struct flowring_slice){padding, padding_bytes});
    journal_append(&journal, encoder_slice(&operation), NULL);
    count++;
    encoder_fini(&operation);
}

/* Each becomes a record of its own. */
static void append_safely(size_t operation_count, size_t padding_bytes) {
    for (size_t i = 0; i < operation_count; i++) {
        append(padding_bytes);
        cr_assert_eq(journal_flush(&journal, NULL), FLOWRING_OK);
    }
}

static void create_ring(void) {
    runtime_start(&runtime, IO_AUTO);
    submit_to_ring = runtime.io->submit;
    runtime.io->submit = spy_on_submit;
    static struct io_system system;
    system = linux_system;
    system.sync = spy_on_sync;
    runtime.io->system = &system;
}

static void destroy_ring(void) {
    journal_close(&journal);
    runtime_stop(&runtime);
}

TestSuite(journal, .init = create_ring, .fini = destroy_ring);

Test(journal, what_was_reported_durable_outlasts_a_power_loss) {
    open_journal(DURABILITY_SYNC);
    for (uint64_t round = 1; round <= 5; round++) {
        append_safely(20, 2 * KIB);
        journal_close(&journal);
        lose_power();
        open_journal(DURABILITY_SYNC);
        cr_assert_eq(count, 20 * round);
    }
}

Test(journal, a_record_that_takes_several_writes_is_durable_only_after_the_last) {
    struct buffer *value = buffer_create(&runtime.buffers, 9 * MIB);
    struct encoder operation = {0};
    memset(value->data, 'x', value->size = 9 * MIB);
    open_journal(DURABILITY_SYNC);
    append(KIB);
    encode_number(&operation, count + 1);
    encode_number(&operation, value->size);
    journal_append(&journal, encoder_slice(&operation), value);
    encoder_fini(&operation);
    buffer_release(value);
    count++;
    cr_assert_eq(journal_flush(&journal, NULL), FLOWRING_OK);
    journal_close(&journal);
    lose_power();
    open_journal(DURABILITY_SYNC);
    cr_assert_eq(count, 2);
}

/* Blocks that were written before sync much faster than new ones. */
Test(journal, a_busy_one_reuses_the_files_of_its_old_segments) {
    open_journal(DURABILITY_SYNC);
    size_t reused_count = 0;
    for (int roll_count = 0; roll_count < 20; roll_count++) {
        for (uint64_t number = journal.current->number; journal.current->number == number;)
            append_safely(1, 4 * KIB);
        reused_count += journal.current->used > journal.config.segment_bytes / 2;
    }
    cr_assert_geq(reused_count, 10);
}

/* Buffered mode stands in for a process that was killed between its write and its sync. */
static void leave_operations_in_the_page_cache(void) {
    open_journal(DURABILITY_SYNC);
    append_safely(10, 0);
    journal_close(&journal);
    open_journal(DURABILITY_BUFFERED);
    append_safely(10, 0);
    journal_close(&journal);
}

Test(journal, what_was_only_in_the_page_cache_goes_with_the_power) {
    leave_operations_in_the_page_cache();
    lose_power();
    open_journal(DURABILITY_SYNC);
    cr_assert_eq(count, 10);
}

Test(journal, what_recovery_read_from_the_page_cache_outlasts_a_later_power_loss) {
    leave_operations_in_the_page_cache();
    open_journal(DURABILITY_BUFFERED);
    append_safely(40, 4 * KIB);
    journal_close(&journal);

    open_journal(DURABILITY_SYNC);
    cr_assert_eq(count, 60);
    journal_close(&journal);
    lose_power();
    open_journal(DURABILITY_SYNC);
    cr_assert_eq(count, 60);
}

Test(journal, a_failed_sync_stops_the_node_and_makes_nothing_durable) {
    struct flowring_error error;
    open_journal(DURABILITY_SYNC);
    append_safely(1, 0);
    uint64_t durable = journal.durable;
    append(0);
    syncs_fail = true;
    cr_assert_eq(journal_flush(&journal, &error), FLOWRING_SYSTEM);
    cr_assert_not_null(strstr(error.message, "cannot write"));

    syncs_fail = false;
    cr_assert_eq(journal_flush(&journal, NULL), FLOWRING_SYSTEM);
    cr_assert_eq(journal.durable, durable);
}

static atomic_bool has_landed;

static void *land_late(void *fd) {
    usleep(100000);
    has_landed = true;
    close(*(int *)fd);
    return NULL;
}

/* A request in flight holds its file open, as this copy of the descriptor does. */
Test(journal, recovery_waits_for_a_write_that_has_outlived_its_process) {
    pthread_t disk;
    open_journal(DURABILITY_SYNC);
    append_safely(1, 0);
    int held = dup(journal.current->fd);
    journal_close(&journal);
    cr_assert_eq(pthread_create(&disk, NULL, land_late, &held), 0);
    open_journal(DURABILITY_SYNC);
    cr_assert(has_landed);
    cr_assert_eq(pthread_join(disk, NULL), 0);
}

static void flip_byte(const char *path, size_t offset) {
    size_t size;
    char *bytes = file_read(path, &size);
    bytes[offset] ^= 1;
    file_write(path, bytes, size);
}

Test(journal, a_tail_torn_at_any_byte_costs_only_its_record) {
    open_journal(DURABILITY_SYNC);
    append_safely(3, 0);
    for (size_t back = 1;; back++) {
        size_t start = journal.current->end;
        append_safely(1, 8);
        size_t end = journal.current->end;
        journal_close(&journal);
        flip_byte(scratch_path("data/segment-0000000001"), end - back);
        open_journal(DURABILITY_SYNC);
        cr_assert_eq(count, 3);
        if (end - back == start)
            return;
    }
}

Test(journal, any_one_wrong_byte_in_a_synced_record_is_put_right) {
    const char *path = scratch_path("data/segment-0000000001");
    open_journal(DURABILITY_SYNC);
    append_safely(1, 8);
    size_t end = journal.current->end;

    for (size_t offset = 0; offset < end; offset++) {
        size_t size;
        append_safely(1, 0);
        journal_close(&journal);
        char *bytes = file_read(path, &size);
        char right = bytes[offset];
        bytes[offset] = (char)(right ^ (1 + offset * 37 % 255));
        file_write(path, bytes, size);

        open_journal(DURABILITY_SYNC);
        cr_assert_eq(count, 2 + offset);
        const struct damage *damage = journal.recovery.damage.items;
        cr_assert(journal.recovery.damage.count == 1 && damage->kind == DAMAGE_BYTE &&
                  damage->offset == offset);
        cr_assert_eq(file_read(path, NULL)[offset], right);
    }
}

Test(journal, a_newer_format_is_refused_and_left_alone) {
    struct flowring_error error;
    file_write_text(scratch_path("data/store"), "flowring store\nformat 4\n");
    cr_assert_eq(try_open(DURABILITY_SYNC, &error), FLOWRING_INVALID);
    cr_assert_not_null(strstr(error.message, "newer"));
    cr_assert_eq(entry_count(scratch_path("data")), 1);
}

static bool skip_replay(void *context, struct flowring_slice operations) {
    (void)context, (void)operations;
    return true;
}

static enum flowring_status read_without_replaying(void) {
    return journal_read(
        &journal, &runtime,
        &(struct journal_config){scratch_path("data"), "node", DURABILITY_SYNC, 64 * KIB, .hold = HOLD_NEVER},
        &(struct journal_owner){NULL, checkpoint, skip_replay}, NULL);
}

/* The buddy writes several of its owner's groups at once, so a power loss may tear one and keep the next. */
Test(journal, a_hole_before_records_that_call_it_synced_is_damage_except_in_a_mirror) {
    open_journal(DURABILITY_SYNC);
    append_safely(5, KIB);
    journal_close(&journal);
    size_t size;
    char *bytes = file_read(scratch_path("data/segment-0000000001"), &size);
    memset(bytes + 3 * KIB / 2, 0xff, 512);
    file_write(scratch_path("data/segment-0000000001"), bytes, size);
    file_write_text(scratch_path("data/watermark"), "");

    for (int is_mirror = 0; is_mirror <= 1; is_mirror++) {
        if (is_mirror) {
            journal_close(&journal);
            file_write_text(scratch_path("data/mirror"), "");
        }
        cr_assert_eq(read_without_replaying(), FLOWRING_OK);
        cr_assert_eq(journal.recovery.damage.count > 0, !is_mirror, "%zu found",
                     journal.recovery.damage.count);
    }
}

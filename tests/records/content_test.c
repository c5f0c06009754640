#include "node/program/base/files.h"
#include "node/program/processors/records/content.h"
#include "tests/support/process.h"
#include "tests/support/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char *const TOOLS[] = {"gzip", "zstd", "xz", "bzip2", "lz4", NULL};

static struct content content = {.fd = -1};

static void close_file(void) {
    content_close(&content);
    close_fd(&content.fd);
}

TestSuite(content, .fini = close_file);

/* Opens what the script prints. */
static void open_output(const char *script) {
    struct process shell;

    close_file();
    cr_assert_eq(process_run(&shell, ARGV("sh", "-ec", scratch_text("{ %s; } >file", script)),
                             &(struct process_options){.directory = scratch_dir()}),
                 0, "%s", shell.err);
    process_free(&shell);
    cr_assert(content_open(&content, open(scratch_path("file"), O_RDWR | O_CLOEXEC), true));
}

static bool is_whole(uint64_t expected_size) {
    uint64_t size;
    bool is_measured = content_measure(&content, &size);

    cr_assert(is_measured ? size == expected_size : errno == EBADMSG);
    return is_measured;
}

Test(content, several_members_read_like_the_plain_file_at_any_offset) {
    struct generator generator = {.state = 1};
    static char bytes[100000];
    size_t size;

    open_output("seq 700000 | tee plain");
    const char *plain = file_read(scratch_path("plain"), &size);
    int fd = open(scratch_path("plain"), O_RDONLY | O_CLOEXEC);
    for (const char *const *tool = TOOLS; *tool != NULL; tool++) {
        open_output(
            scratch_text("head -c 1000 plain | %1$s -1; %1$s </dev/null; tail -c +1001 plain | %1$s -1; "
                         "head -c 8 /dev/zero",
                         *tool));
        cr_assert(content.is_compressed && is_whole(size), "%s", *tool);
        for (int round = 0; round < 8; round++) {
            uint64_t offset = round == 0 ? size - 9 : round == 1 ? 4000 : generator_below(&generator, size);
            size_t expected_size = MIN(sizeof bytes, size - offset);
            uint64_t fingerprints[2];
            cr_assert_eq(content_read(&content, bytes, sizeof bytes, offset), (ssize_t)expected_size);
            cr_assert(memcmp(bytes, plain + offset, expected_size) == 0, "%s", *tool);
            cr_assert(content_fingerprint(&content, offset, &fingerprints[0]) &&
                      fingerprint_file(fd, offset, &fingerprints[1]) && fingerprints[0] == fingerprints[1]);
        }
        cr_assert_eq(content_read(&content, bytes, 1, size + 1), 0);
    }
    close_fd(&fd);
}

Test(content, a_file_that_is_cut_short_or_damaged_is_not_whole_until_it_is_mended) {
    for (const char *const *tool = TOOLS; *tool != NULL; tool++) {
        size_t size;
        open_output(scratch_text("seq 100 | %s", *tool));
        char *bytes = file_read(scratch_path("file"), &size);
        cr_assert(ftruncate(content.fd, 0) == 0);
        for (size_t index = 0; index < size; index++)
            cr_assert(!is_whole(292) && write(content.fd, bytes + index, 1) == 1, "%s at %zu", *tool, index);
        cr_assert(is_whole(292));

        /* The second place is in the checksum. */
        for (size_t index = 0; index < 2; index++) {
            off_t place = (off_t)(index == 0 ? size / 2 : size - (strcmp(*tool, "gzip") == 0 ? 6 : 3));
            content_close(&content);
            cr_assert(pwrite(content.fd, &(char){(char)~bytes[place]}, 1, place) == 1 && !is_whole(292), "%s",
                      *tool);
            cr_assert(pwrite(content.fd, bytes + place, 1, place) == 1 && is_whole(292));
        }
        cr_assert(write(content.fd, "more text after it\n", 19) == 19 && !is_whole(292), "%s", *tool);
    }
}

Test(content, short_steps_back_and_fingerprints_do_not_start_over) {
    uint64_t fingerprint;
    char byte;

    open_output("head -c 9000000 /dev/zero | gzip -1");
    cr_assert(is_whole(9000000) && ftruncate(content.fd, 0) == 0);
    cr_expect(content_fingerprint(&content, 8000000, &fingerprint));
    cr_expect_eq(content_read(&content, &byte, 1, 7000000), 1);
}

Test(content, a_file_cannot_ask_for_any_amount_of_memory) {
    for (const char *const *tool = ARGV("zstd --long=28", "xz --lzma2=dict=192MiB,mf=hc3"); *tool != NULL;
         tool++) {
        open_output(scratch_text("echo one | %s", *tool));
        cr_expect(!content_measure(&content, &(uint64_t){0}) && errno == EFBIG, "%s", *tool);
    }
}

Test(content, text_that_begins_like_a_magic_number_is_plain) {
    for (const char *const *text = ARGV("BZh9 is how bzip2 begins", "BZh", "(", "\\037", ""); *text != NULL;
         text++) {
        open_output(scratch_text("printf '%s'", *text));
        cr_expect(!content.is_compressed, "%s", *text);
    }
    open_output("echo one | gzip");
    cr_expect(content_open(&content, content.fd, false) && !content.is_compressed && is_whole(24));
}

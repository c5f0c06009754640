#include "node/program/processors/write/output_file.h"

#include "node/program/base/clock.h"
#include "node/program/processors/package/check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LENGTH_ATTRIBUTE "user.flowring.committed"

void output_label(const struct output_file *output) {
    (void)fsetxattr(output->fd, LENGTH_ATTRIBUTE, &output->length, sizeof output->length, 0);
}

bool output_read_label(const struct output_file *output, uint64_t *length) {
    return fgetxattr(output->fd, LENGTH_ATTRIBUTE, length, sizeof *length) == sizeof *length;
}

void output_release(struct output_file *output) {
    output->claim = CLAIM_NONE;
    close_fd(&output->fd);
    encoder_fini(&output->unwritten);
}

/* ---- What has become of it ---------------------------------------------------------------------- */

/* Anything but a plain file gives EEXIST. */
static int open_named(const struct appender *writer, const struct output_file *output, int flags) {
    struct file_status seen;
    int fd = openat(writer->directory.fd, output->name.text,
                    O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags, 0666);

    if (fd >= 0 && !look_at(fd, "", &seen)) {
        close_fd(&fd);
    } else if (fd >= 0 ? !S_ISREG(seen.mode) : errno == ELOOP || errno == EISDIR || errno == ENXIO) {
        close_fd(&fd);
        errno = EEXIST;
    }
    return fd;
}

static enum fate compare(const struct output_file *output, int fd, struct file_status *seen) {
    uint64_t fingerprint;

    if (!look_at(fd, "", seen) || !fingerprint_file(fd, output->length, &fingerprint))
        return FATE_UNKNOWN;
    if (seen->link_count == 0)
        return FATE_REMOVED;
    /* A copy that holds the committed bytes is as good as the file, but an empty one shows nothing. */
    if (seen->length == 0 && seen->identity != output->identity)
        return FATE_REPLACED;
    if (seen->length < output->length)
        return FATE_SHORTENED;
    return output->length > 0 && fingerprint != output->fingerprint ? FATE_REPLACED : FATE_KEPT;
}

enum fate output_locate(const struct appender *writer, struct output_file *output, int ancestor_count,
                        struct file_status *seen) {
    int named = writer->directory.fd >= 0 ? open_named(writer, output, 0) : -1;
    enum fate fate = named >= 0                                    ? compare(output, named, seen)
                     : writer->directory.fd < 0 || errno == ENOENT ? FATE_REMOVED
                     : errno == EEXIST                             ? FATE_REPLACED
                                                                   : FATE_UNKNOWN;
    bool is_settled = fate == FATE_UNKNOWN || (named >= 0 && seen->identity == output->identity) ||
                      (fate == FATE_KEPT && output->length > 0);
    struct file_status elsewhere;

    if (!is_settled && output->fd < 0)
        output->fd = output_dir_search(&writer->directory, output->identity, ancestor_count);
    if (!is_settled && output->fd >= 0 && compare(output, output->fd, &elsewhere) == FATE_KEPT) {
        close_fd(&named);
        *seen = elsewhere;
        return FATE_MOVED;
    }
    close_fd(&output->fd);
    if (fate == FATE_KEPT)
        output->fd = named;
    else
        close_fd(&named);
    return fate;
}

bool output_lose(struct appender *writer, struct output_file *output, enum fate fate) {
    static const char *const words[] = {[FATE_MOVED] = "moved",
                                        [FATE_REMOVED] = "removed",
                                        [FATE_SHORTENED] = "shortened",
                                        [FATE_REPLACED] = "replaced"};

    if (fate == FATE_UNKNOWN)
        return cannot_write(writer, output);
    struct long_text news =
        text_format("%s/%s was %s after %" PRIu64 " bytes were delivered to it", writer->directory.path,
                    output->name.text, words[fate], output->length);
    if (output->length > 0 && fate != FATE_MOVED && !sink_is_long_running(&writer->sink))
        return fail(writer->failure, "%s; put it back", news.text);
    if (output->length > 0)
        processor_report(writer->sink.processor, "%s; %s", news.text,
                         fate == FATE_MOVED ? "a new file takes its name"
                                            : "check that they are all somewhere else, and rotate by "
                                              "renaming, or with roll-bytes or roll-interval");
    close_fd(&output->fd);
    output->written_length = output->length = output->begun_ns = 0;
    output->claim = CLAIM_NONE;
    return true;
}

bool output_is_as_written(const struct appender *writer, const struct output_file *output) {
    struct file_status seen;
    return output->fd >= 0 && look_at(writer->directory.fd, output->name.text, &seen) &&
           seen.identity == output->identity && seen.length == output->written_length;
}

/* ---- Taking it as it is ------------------------------------------------------------------------- */

bool output_is_torn(const struct appender *writer, const struct output_file *output, uint64_t length,
                    struct failure *damage) {
    if (writer->config->format != WRITE_PACKAGE || length == output->length)
        return false;
    enum package_verdict verdict = package_check(writer->sink.processor, PACKAGE_FRAMED, output->fd,
                                                 output->length, length, output->name.text, damage);
    if (verdict == PACKAGE_UNREADABLE)
        cannot_write(writer, output);
    return verdict != PACKAGE_WHOLE;
}

bool output_adopt(struct appender *writer, struct output_file *output) {
    struct file_status seen;
    char last = '\n';

    if (!look_at(output->fd, "", &seen) ||
        (seen.length > output->length && writer->config->format != WRITE_PACKAGE &&
         pread(output->fd, &last, 1, (off_t)seen.length - 1) < 0) ||
        (last != '\n' && !write_all(output->fd, flowring_text("\n"))))
        return cannot_write(writer, output);
    /* Bytes that someone else wrote must last, before a commit relies on them. */
    if (seen.length > output->length && writer->sync && fdatasync(output->fd) != 0)
        return cannot_write(writer, output);
    output->identity = seen.identity;
    output->written_length = output->length = seen.length + (last != '\n');
    output_label(output);
    return fingerprint_file(output->fd, output->length, &output->fingerprint) || cannot_write(writer, output);
}

bool output_open(struct appender *writer, struct output_file *output) {
    struct failure damage = {""};
    struct file_status seen = {0};

    if (output->length == 0) {
        close_fd(&output->fd);
    } else {
        enum fate fate = output_locate(writer, output, 0, &seen);
        if (fate != FATE_KEPT && !output_lose(writer, output, fate))
            return false;
    }
    if (output->fd < 0 &&
        ((output->fd = open_named(writer, output, O_CREAT)) < 0 || !look_at(output->fd, "", &seen)))
        return cannot_write(writer, output);
    /* Half a record would swallow ours, and no byte can end it as an LF ends a line. */
    if (output_is_torn(writer, output, seen.length, &damage))
        return has_failed(&damage) &&
               fail(writer->failure, "%s/%s; move it away", writer->directory.path, damage.message);
    if (seen.identity != output->identity || output->length == 0)
        output->claim = CLAIM_NONE; /* Its name has yet to be synced. */
    if (output->begun_ns == 0 && rolls(writer))
        output->begun_ns = realtime_ns();
    return output_adopt(writer, output);
}

bool output_rename(const struct appender *writer, struct output_file *output, const char *stem) {
    int directory = writer->directory.fd;
    struct entry_name portable = portable_name(&output->name);
    struct file_status seen;

    if (!look_at(directory, output->name.text, &seen))
        return errno == ENOENT || cannot_write(writer, output);
    if (seen.identity != output->identity || seen.length < output->length)
        return true;
    for (;; output->finished_ns += 1000) {
        struct entry_name name = stamped_name(stem, output->finished_ns);
        if (look_at(directory, name.text, &seen))
            continue;
        if (renameat(directory, output->name.text, directory, name.text) == 0)
            return true;
        if (!is_name_refused(errno) || stem == portable.text)
            return cannot_write(writer, output);
        stem = portable.text;
    }
}

#include "node/program/cli/run/inputs.h"

#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/work_dir.h"
#include "node/program/processors/read_inputs/input_list.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOTICES_SHOWN_MAX = 10 };

/* Paths here are resolved, so that they can be compared as text. One that does not exist yet is empty. */
struct lister {
    struct run *run;
    char out[PATH_MAX];
    char work[PATH_MAX];
    struct stat printed_to[2];
    struct encoder encoded;
    struct splitter *splitter; /* It only probes. */
    struct splitter_guest guest;
    uint64_t input_count;
    uint64_t notice_count;
};

/* ---- What the run itself writes ----------------------------------------------------------------- */

/* Returns what follows "DIRECTORY/" or DIRECTORY itself in `path`, or NULL if it lies elsewhere. */
static const char *path_under(const char *directory, const char *path) {
    size_t size = strlen(directory);

    if (size == 0 || strncmp(directory, path, size) != 0)
        return NULL;
    if (path[size] == '/')
        return path + size + 1;
    return path[size] == '\0' || directory[size - 1] == '/' ? path + size : NULL;
}

static bool starts_with_node_folder(const char *path) {
    if (path == NULL || strncmp(path, "node-", strlen("node-")) != 0)
        return false;
    const char *number = path + strlen("node-");
    return *number >= '1' && *number <= '9' && strspn(number, "0123456789") == strcspn(number, "/");
}

/* Reading one of these would feed the run its own output, without end. */
static bool is_own_output(const struct lister *lister, const char *path, const struct stat *status) {
    for (size_t index = 0; index < 2 && S_ISREG(status->st_mode); index++)
        if (status->st_dev == lister->printed_to[index].st_dev &&
            status->st_ino == lister->printed_to[index].st_ino)
            return true;
    return path_under(lister->work, path) != NULL || starts_with_node_folder(path_under(lister->out, path));
}

/* ---- Adding to the list ------------------------------------------------------------------------- */

static bool cannot_read(const struct lister *lister, const char *name) {
    return fail_errno(&lister->run->failure, "cannot read %s", name);
}

static bool add_input(struct lister *lister, const struct input *input) {
    struct inputs *inputs = &lister->run->inputs;

    lister->input_count++;
    inputs->any_stream |= input->kind != INPUT_FILE;
    inputs->is_typed |= input->kind == INPUT_STANDARD && isatty(STDIN_FILENO);
    lister->encoded.size = 0;
    input_encode(input, &lister->encoded);
    return (!lister->encoded.failed && write_all(inputs->list_fd, encoder_slice(&lister->encoded))) ||
           fail_errno(&lister->run->failure, "cannot list the inputs");
}

static bool may_show_notice(struct lister *lister) {
    return ++lister->notice_count <= NOTICES_SHOWN_MAX;
}

/* A file that is damaged or misread is refused here, while nothing is delivered and settings may change. */
static bool check_content(struct lister *lister, int fd, const char *location) {
    struct run *run = lister->run;
    struct content content;
    uint64_t size = 0;
    bool is_fit = content_open(&content, fd, split_is_text(run->format.split)) &&
                  splitter_probe(lister->splitter, location, &content) && content_measure(&content, &size);

    if (has_failed(&lister->guest.failure))
        run->failure = lister->guest.failure;
    else if (!is_fit)
        content_fail(&content, location, &run->failure);
    content_close(&content);
    run->inputs.file_bytes += size;
    return is_fit;
}

static bool add_file(struct lister *lister, struct input file) {
    int fd = open(file.location, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_fit = fd >= 0 && fingerprint_file(fd, file.size, &file.fingerprint)
                      ? check_content(lister, fd, file.location)
                      : cannot_read(lister, file.location);

    close_fd(&fd);
    return is_fit && add_input(lister, &file);
}

static void skip(struct lister *lister, const char *path, const char *why) {
    if (may_show_notice(lister))
        complain("skipping %s, which is %s", path, why);
}

/* `root_size` is how much of the entry's path is the directory that the user named, with its slash. */
static bool add_entry(struct lister *lister, const FTSENT *entry, size_t root_size) {
    struct stat status = *entry->fts_statp;
    const char *target = entry->fts_path;
    char resolved[PATH_MAX];
    char folder[PATH_MAX];

    if (S_ISLNK(status.st_mode)) {
        target = realpath(entry->fts_path, resolved);
        if (target == NULL || stat(target, &status) != 0) {
            if (errno != ENOENT && errno != ELOOP && errno != ENOTDIR)
                return cannot_read(lister, entry->fts_path);
            skip(lister, entry->fts_path, "a broken link");
            return true;
        }
    }
    if (is_own_output(lister, target, &status))
        return true;
    if (!S_ISREG(status.st_mode)) {
        skip(lister, entry->fts_path,
             S_ISDIR(status.st_mode) ? "a link to a directory; name it as an input to include it"
                                     : "not a plain file");
        return true;
    }
    int folder_size = (int)(entry->fts_pathlen - entry->fts_namelen - root_size);
    snprintf(folder, sizeof folder, "%.*s", folder_size, entry->fts_path + root_size);
    return add_file(lister, (struct input){.size = (uint64_t)status.st_size,
                                           .location = entry->fts_path,
                                           .path = folder_size > 0 ? folder : "./",
                                           .filename = entry->fts_name});
}

static int compare_names(const FTSENT **left, const FTSENT **right) {
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

static bool visit(struct lister *lister, FTS *walk, FTSENT *entry, size_t root_size) {
    switch (entry->fts_info) {
    case FTS_D:
        if (starts_with_node_folder(path_under(lister->out, entry->fts_path)))
            skip(lister, entry->fts_path, "where this run writes");
        if (is_own_output(lister, entry->fts_path, entry->fts_statp) ||
            (entry->fts_level > 0 && strcmp(entry->fts_name, WORK_DIR_DEFAULT_NAME) == 0))
            return fts_set(walk, entry, FTS_SKIP) == 0 || cannot_read(lister, entry->fts_path);
        return true;
    case FTS_DP:
    case FTS_DC:
        return true;
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        errno = entry->fts_errno;
        return cannot_read(lister, entry->fts_path);
    default:
        return add_entry(lister, entry, root_size);
    }
}

static bool add_directory(struct lister *lister, char *root) {
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, compare_names);
    size_t root_size = strcmp(root, "/") == 0 ? 1 : strlen(root) + 1;
    bool listed = true;

    if (walk == NULL)
        return cannot_read(lister, root);
    for (FTSENT *entry; listed && (entry = fts_read(walk)) != NULL;)
        listed = visit(lister, walk, entry, root_size);
    listed = listed && (errno == 0 || cannot_read(lister, root));
    fts_close(walk);
    return listed;
}

static bool add_operand(struct lister *lister, const char *operand) {
    bool is_standard = strcmp(operand, "-") == 0;
    struct input input = {.location = is_standard ? "standard input" : operand,
                          .path = "./",
                          .filename = is_standard ? "stdin" : basename(operand)};
    const char *name = is_standard ? "/dev/stdin" : operand;
    char resolved[PATH_MAX];
    struct stat status;

    if (is_standard ? fstat(STDIN_FILENO, &status) != 0 : stat(name, &status) != 0 || access(name, R_OK) != 0)
        return cannot_read(lister, input.location);
    bool has_path = realpath(name, resolved) != NULL; /* A pipe or a deleted file has none. */
    if (is_own_output(lister, has_path ? resolved : "", &status))
        return fail(&lister->run->failure, "%s is both an input and where this run writes; write elsewhere",
                    input.location);

    if (is_standard || !has_path || (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))) {
        input.kind = is_standard ? INPUT_STANDARD : INPUT_STREAM;
        return add_input(lister, &input);
    }
    input.location = resolved;
    input.size = (uint64_t)status.st_size;
    return S_ISDIR(status.st_mode) ? add_directory(lister, resolved) : add_file(lister, input);
}

bool inputs_list(struct run *run) {
    struct lister lister = {.run = run};
    bool listed = true;

    run->inputs.list_fd = memfd_create("inputs", MFD_CLOEXEC);
    if (run->inputs.list_fd < 0 || fstat(STDOUT_FILENO, &lister.printed_to[0]) != 0 ||
        fstat(STDERR_FILENO, &lister.printed_to[1]) != 0)
        return fail_errno(&run->failure, "cannot list the inputs");
    if (run->options.out == NULL || realpath(run->options.out, lister.out) == NULL)
        lister.out[0] = '\0';
    if (realpath(run->work.own, lister.work) == NULL)
        lister.work[0] = '\0';
    if ((lister.splitter = calloc(1, sizeof *lister.splitter)) == NULL)
        return fail(&run->failure, "out of memory");
    lister.splitter->format = &run->format;
    lister.splitter->guest = &lister.guest;

    for (size_t index = 0; listed && index < run->arguments.operands.count; index++)
        listed = add_operand(&lister, run->arguments.operands.items[index]);
    if (lister.notice_count > NOTICES_SHOWN_MAX)
        complain("and %s more such notices", format_count(lister.notice_count - NOTICES_SHOWN_MAX).text);
    if (listed && lister.input_count == 0)
        complain("the input holds no files");
    encoder_fini(&lister.encoded);
    free(lister.splitter);
    return listed;
}

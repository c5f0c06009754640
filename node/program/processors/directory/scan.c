/* The walk through the tree. One folder is open at a time, so depth costs no descriptors. */
#include "node/program/processors/directory/directory.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/directory/entry.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <xxhash.h>

struct tree_walk {
    struct directory *directory;
    struct file_facts move_to; /* Its mode is 0 if there is no such folder. */
    bool is_complete;
    bool misses_earlier_folder; /* One that release 0.1.0 has read from cannot be listed. */
    char folder[PATH_MAX];      /* From the root. */
    size_t root_length;
    char path[2 * PATH_MAX + NAME_MAX]; /* The root, and then whatever is in hand. */
};

static const char *path_of(struct tree_walk *walk, const char *name) {
    stpcpy(stpcpy(walk->path + walk->root_length, walk->folder), name);
    return walk->path;
}

static void tell_skipped(struct tree_walk *walk, const char *name, const char *why) {
    const char *path = path_of(walk, name);

    reader_tell(&walk->directory->reader, path, "skipping %s, which is %s", path, why);
}

/* Returns false with errno set. */
static bool sort_in(struct tree_walk *walk, int folder_fd, const char *name, struct encoder *subfolders) {
    struct directory *directory = walk->directory;
    const struct selection *selection = &directory->config->selection;
    struct sighting sighting = {.path = path_of(walk, name),
                                .key = walk->path + walk->root_length,
                                .folder = walk->folder[0] != '\0' ? walk->folder : "./",
                                .filename = name};
    const char *refusal;

    directory->reader.saw_any = true;
    if (selection_excludes(selection, sighting.key))
        return true;
    if (!entry_look_up(&directory->tree, (struct folder){folder_fd, walk->folder}, &sighting, &refusal))
        return errno == ENOENT;
    sighting.family = reader_name_of(sighting.key);
    if (refusal == NULL && S_ISDIR(sighting.facts.mode))
        record_add_text(subfolders, name);
    else if (refusal == NULL && selection_admits(selection, sighting.key))
        reader_see(&directory->reader, &sighting);
    else if (refusal != NULL && (S_ISDIR(sighting.facts.mode) || selection_admits(selection, sighting.key)))
        tell_skipped(walk, name, refusal);
    return true;
}

/* Likewise. */
static bool list(struct tree_walk *walk, DIR *stream, struct encoder *subfolders) {
    struct directory *directory = walk->directory;
    struct file_facts facts;

    if (!facts_get(dirfd(stream), "", AT_EMPTY_PATH, &facts))
        return false;
    record_add_text(&directory->folders, walk->folder);
    record_add_number(&directory->folders, facts.changed_ns);
    if (walk->move_to.mode != 0 && facts_of_same_file(&facts, &walk->move_to)) {
        if (walk->folder[0] == '\0')
            tell_skipped(walk, "", "`move-to` as well; move files to another folder");
        return true;
    }
    while (!processor_is_stopping(directory->reader.processor)) {
        errno = 0;
        const struct dirent *found = readdir(stream);
        if (found == NULL)
            return errno == 0;
        if (found->d_name[0] != '.' && !sort_in(walk, dirfd(stream), found->d_name, subfolders))
            return false;
    }
    return true;
}

static void pass_over_folder(struct tree_walk *walk) {
    if (errno == TREE_PRIVATE) {
        tell_skipped(walk, "", tree_refusal(errno));
        return;
    }
    walk->is_complete = false;
    walk->misses_earlier_folder |= watermarks_cover(&walk->directory->earlier, walk->folder);
    if (errno != ENOENT)
        reader_tell_errno(&walk->directory->reader, "read", path_of(walk, ""));
}

static void visit(struct tree_walk *walk) {
    struct reader *reader = &walk->directory->reader;
    struct encoder subfolders = {0};
    size_t length = strlen(walk->folder);
    int fd = tree_open_folder(&walk->directory->tree, walk->folder);
    DIR *stream = fd >= 0 ? fdopendir(fd) : NULL;

    if (stream == NULL || !list(walk, stream, &subfolders))
        pass_over_folder(walk);
    if (stream != NULL)
        (void)closedir(stream); /* It was only read. */
    else
        close_fd(&fd);

    reader->catalog.lacks_memory |= subfolders.failed;
    struct record_reader names = {.rest = encoder_slice(&subfolders)};
    while (names.rest.size > 0 && !subfolders.failed && !processor_is_stopping(reader->processor)) {
        const char *name = record_text(&names);
        if (length + strlen(name) + 1 >= sizeof walk->folder) {
            tell_skipped(walk, name, "nested too deeply");
            continue;
        }
        stpcpy(stpcpy(walk->folder + length, name), "/");
        visit(walk);
        walk->folder[length] = '\0';
    }
    encoder_fini(&subfolders);
}

bool directory_scan(struct directory *directory) {
    struct reader *reader = &directory->reader;
    const struct directory_config *config = directory->config;
    struct encoder *folders = &directory->folders;
    struct tree_walk walk = {.directory = directory, .is_complete = true};
    uint64_t digest = XXH3_64bits(folders->data, folders->size);
    uint64_t start_ns = thread_cpu_ns();

    /* Under `split: names` a path is content, for nodes that may have another working directory. */
    const char *root =
        config->format.split == SPLIT_NAMES && config->path[0] != '/' ? directory->tree.path : config->path;
    walk.root_length =
        (size_t)snprintf(walk.path, PATH_MAX, "%s%s", root, root[strlen(root) - 1] != '/' ? "/" : "");
    if (config->move_to != NULL && !facts_get(AT_FDCWD, config->move_to, 0, &walk.move_to))
        walk.move_to.mode = 0;
    encoder_reset(folders);
    visit(&walk);
    reader->catalog.lacks_memory |= folders->failed;
    if (processor_is_stopping(reader->processor))
        return false;

    /* A further change within one tick of the filesystem's clock would not show in a folder's time. */
    reader->needs_scan |= XXH3_64bits(folders->data, folders->size) != digest;

    /* Watermarks can judge only the files that are in sight, and are gone afterwards. */
    bool must_wait = directory->earlier.is_present && (!reader->saw_any || walk.misses_earlier_folder);
    bool goes_on = must_wait || reader_end_scan(reader, walk.is_complete);
    if (!must_wait)
        watermarks_fini(&directory->earlier);
    directory->scan_cost_ns = MIN(thread_cpu_ns() - start_ns, reader->files.count > 0 ? SECOND_NS : NEVER);
    return goes_on;
}

bool directory_has_changed(const struct directory *directory) {
    struct record_reader folders = {.rest = encoder_slice(&directory->folders)};
    int root_fd = open(directory->config->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool has_changed = (root_fd >= 0) != (folders.rest.size > 0);

    while (!has_changed && folders.rest.size > 0) {
        struct file_facts facts;
        has_changed = !facts_get(root_fd, record_text(&folders), AT_EMPTY_PATH, &facts) ||
                      facts.changed_ns != record_number(&folders);
    }
    close_fd(&root_fd);
    return has_changed;
}

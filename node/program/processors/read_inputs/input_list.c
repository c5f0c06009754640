#include "node/program/processors/read_inputs/input_list.h"

#include <unistd.h>

void input_encode(const struct input *input, struct encoder *list) {
    record_add_number(list, input->kind);
    record_add_number(list, input->size);
    record_add_number(list, input->fingerprint);
    record_add_text(list, input->location);
    record_add_text(list, input->path);
    record_add_text(list, input->filename);
}

bool input_next(struct input_cursor *cursor, struct failure *failure) {
    ssize_t size = pread(cursor->fd, cursor->bytes, sizeof cursor->bytes, (off_t)cursor->next_offset);

    if (size <= 0)
        return size < 0 && fail_errno(failure, "cannot read the list of inputs");
    struct record_reader record = {.rest = {cursor->bytes, (size_t)size}};
    cursor->input.kind = (enum input_kind)record_number(&record);
    cursor->input.size = record_number(&record);
    cursor->input.fingerprint = record_number(&record);
    cursor->input.location = record_text(&record);
    cursor->input.path = record_text(&record);
    cursor->input.filename = record_text(&record);
    cursor->next_offset += (size_t)size - record.rest.size;
    return !record.damaged || fail(failure, "the list of inputs is damaged");
}

#include "transport/mirror/reader.h"

static int read_chunk(struct io_request *request) {
    struct reader *reader = CONTAINER_OF(request, struct reader, request);
    struct buffer *bytes;
    int result = segment_read(reader->runtime->io, reader->directory, reader->start, reader->end,
                              &reader->runtime->buffers, &bytes);
    if (result == 0 && bytes != NULL)
        reader->chunk = chunk_of(reader->kind, reader->start.segment_number, reader->start.offset, bytes);
    else
        buffer_release(bytes);
    return result;
}

static void on_read(struct io_request *request) {
    struct reader *reader = CONTAINER_OF(request, struct reader, request);
    if (!reader->is_wanted)
        reader_cancel(reader);
}

void reader_start(struct reader *reader, struct runtime *runtime, int directory, enum chunk_kind kind,
                  struct journal_location start, uint64_t end) {
    ASSERT(reader_is_idle(reader));
    *reader = (struct reader){.runtime = runtime,
                              .directory = directory,
                              .kind = kind,
                              .start = start,
                              .end = end,
                              .is_wanted = true};
    io_submit_call(runtime->io, &reader->request, read_chunk, on_read);
}

int reader_take(struct reader *reader, struct chunk *chunk) {
    *chunk = reader->chunk;
    reader->chunk.bytes = NULL;
    reader->is_wanted = false;
    return reader->request.result;
}

void reader_cancel(struct reader *reader) {
    reader->is_wanted = false;
    if (reader->request.pending)
        return;
    buffer_release(reader->chunk.bytes);
    reader->chunk.bytes = NULL;
}

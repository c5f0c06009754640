/* Turns flowfiles into lines, JSON or the records of a package, for appender.c to append. */
#include "node/program/processors/jsonl.h"
#include "node/program/processors/package/writer.h"
#include "node/program/processors/write/output_file.h"

#define JSONL_NAME "flowfiles.jsonl"
#define PACKAGE_NAME "flowfiles.flowfile"

enum { CHUNK_BYTES = 8 << 20 };

static void append_piece(struct encoder *unwritten, struct jsonl_stream *stream,
                         struct flowring_slice piece) {
    if (stream != NULL)
        jsonl_append_piece(stream, unwritten, piece);
    else
        encode_raw(unwritten, piece.data, piece.size);
}

/* Only a record that is larger than a chunk is written in parts. */
static bool append_pieces(struct appender *writer, struct output_file *output,
                          const struct flowring_flowfile *flowfile, struct jsonl_stream *stream) {
    struct processor *processor = writer->sink.processor;
    struct flowring_slice piece;
    enum flowring_status status;

    while ((status = flowring_read(processor->session, flowfile, &piece, FLOWRING_FOREVER)) == FLOWRING_OK) {
        if (processor_is_stopping(processor) ||
            (output->unwritten.size >= CHUNK_BYTES && !appender_flush(writer)))
            return false;
        append_piece(&output->unwritten, stream, piece);
    }
    return status == FLOWRING_END || processor_check(processor, processor->session, status);
}

static bool append_content(struct appender *writer, struct output_file *output,
                           const struct flowring_flowfile *flowfile) {
    if (flowfile->size > flowfile->content.size)
        return append_pieces(writer, output, flowfile, NULL);
    encode_raw(&output->unwritten, flowfile->content.data, flowfile->content.size);
    return true;
}

static bool append_json(struct appender *writer, struct output_file *output,
                        const struct flowring_flowfile *flowfile) {
    struct jsonl_stream stream;

    if (flowfile->size == flowfile->content.size) {
        jsonl_append_whole(&output->unwritten, flowfile);
        return true;
    }
    jsonl_begin(&stream, &output->unwritten, flowfile);
    if (!append_pieces(writer, output, flowfile, &stream))
        return false;
    jsonl_end(&stream, &output->unwritten);
    return true;
}

static bool append_record(struct appender *writer, struct output_file *output,
                          const struct flowring_flowfile *flowfile) {
    package_append_head(&output->unwritten, flowfile);
    return append_content(writer, output, flowfile);
}

static const struct {
    const char *filename; /* NULL for the flowfile's own. */
    bool (*append)(struct appender *writer, struct output_file *output,
                   const struct flowring_flowfile *flowfile);
    bool adds_lf;
} FORMATS[] = {
    [WRITE_LINES] = {NULL, append_content, true},
    [WRITE_JSONL] = {JSONL_NAME, append_json, true},
    [WRITE_PACKAGE] = {PACKAGE_NAME, append_record, false},
};

static bool add(struct sink *sink, const struct flowring_flowfile *flowfile) {
    struct appender *writer = (struct appender *)sink;
    const struct write_config *config = writer->config;
    const char *fixed_name = FORMATS[config->format].filename;
    struct flowring_slice filename =
        fixed_name != NULL ? flowring_text(fixed_name) : attribute_of(flowfile, "filename");

    if ((writer->current == NULL || !slice_equal(encoder_slice(&writer->filename), filename)) &&
        !appender_switch(writer, filename))
        return false;
    struct output_file *output = writer->current;
    uint64_t length_before = output->written_length + output->unwritten.size;
    if (!FORMATS[config->format].append(writer, output, flowfile))
        return false;
    encode_raw(&output->unwritten, "\n", FORMATS[config->format].adds_lf);

    uint64_t length = output->written_length + output->unwritten.size;
    writer->chunk_bytes += length - length_before;
    if (writer->chunk_bytes >= CHUNK_BYTES || writer->has_flushed ||
        (config->roll_bytes > 0 && length >= config->roll_bytes))
        sink->chunk_is_full = true;
    return true;
}

static bool prepare(struct sink *sink, struct encoder *state) {
    struct appender *writer = (struct appender *)sink;
    return appender_flush(writer) && appender_settle(writer, state);
}

void write_records(struct processor *processor, const struct write_config *config) {
    static const struct sink_type type = {.chunk_bytes = CHUNK_BYTES,
                                          .linger_ms = 5,
                                          .recover = appender_recover,
                                          .add = add,
                                          .prepare = prepare,
                                          .publish = appender_publish,
                                          .hurry = appender_hurry,
                                          .due_in_ms = appender_due_in_ms};
    struct appender writer = {
        .sink = {.type = &type,
                 .mark_advice = config->format == WRITE_LINES
                                    ? "lines cannot show which, as format: jsonl would"
                                    : NULL},
        .failure = &processor->failure,
        .config = config,
        .sync = processor->host->sync,
        .chunk_number = 1,
    };

    output_dir_run_sink(&writer.directory, &writer.sink, processor, config);
    for (size_t index = 0; index < writer.output_count; index++)
        output_release(&writer.outputs[index]);
    encoder_fini(&writer.filename);
    output_dir_close(&writer.directory);
}

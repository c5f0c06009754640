/* The source that makes up flowfiles: each is its number in 20 digits, and then filler. */
#include "node/program/processors/generate/generate.h"

#include "node/program/base/clock.h"
#include "node/program/processors/committer.h"

enum {
    NUMBER_DIGITS = 20,
    PIECE_BYTES = 64 * 1024,
    COMMIT_BYTES = 1024 * 1024,
    COMMIT_COUNT_MAX = 8192,
    PAUSE_MS_MIN = 10, /* So that a high rate comes in batches. */
};

struct generate_config {
    struct named_queue to;
    uint64_t size;
    double rate;    /* Flowfiles a second, or 0 for as fast as the queue takes them. */
    uint64_t count; /* 0 for no end. */
};

struct generator {
    struct processor *processor;
    const struct generate_config *config;
    struct committer committer;
    uint64_t made_count;
    double allowance; /* How many the rate permits now. */
    uint64_t allowance_ns;
    bool must_pause;
    char content[NUMBER_DIGITS + PIECE_BYTES];
};

static bool succeeded(const struct generator *generator, enum flowring_status status) {
    return status == FLOWRING_OK ||
           processor_check(generator->processor, generator->processor->session, status);
}

static bool put_streamed(const struct generator *generator) {
    struct processor *processor = generator->processor;
    enum flowring_status status;

    do
        status =
            flowring_put_begin(processor->session, generator->config->to.handle, NULL, 0, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    for (uint64_t done = 0; status == FLOWRING_OK && done < generator->config->size; done += PIECE_BYTES) {
        struct flowring_slice piece = {generator->content + (done > 0 ? NUMBER_DIGITS : 0),
                                       MIN(generator->config->size - done, PIECE_BYTES)};
        if (processor_is_stopping(processor))
            return false;
        do
            status = flowring_put_write(processor->session, piece, PROCESSOR_TICK_MS);
        while (processor_retries(processor, status));
    }
    return succeeded(generator, status) && succeeded(generator, flowring_put_end(processor->session));
}

static bool put_next(struct generator *generator) {
    struct processor *processor = generator->processor;
    uint64_t size = generator->config->size;
    uint64_t number = ++generator->made_count;
    enum flowring_status status;

    for (size_t digit = MIN(size, NUMBER_DIGITS); digit > 0; number /= 10)
        generator->content[--digit] = (char)('0' + number % 10);
    if (size > PIECE_BYTES)
        return put_streamed(generator);
    do
        status = flowring_put(processor->session, generator->config->to.handle, NULL, 0,
                              (struct flowring_slice){generator->content, size}, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    return succeeded(generator, status);
}

/* Waits until the rate allows some, and returns how many, or 0 after a stop. At most a second's are saved. */
static uint64_t await_allowance(struct generator *generator, uint64_t wanted) {
    double rate = generator->config->rate;

    while (rate > 0) {
        uint64_t now_ns = monotonic_ns();
        double earned = rate * (double)(now_ns - generator->allowance_ns) / (double)SECOND_NS;
        generator->allowance = MIN(generator->allowance + earned, rate + 1);
        generator->allowance_ns = now_ns;
        if (generator->allowance >= 1) {
            wanted = MIN(wanted, (uint64_t)generator->allowance);
            generator->allowance -= (double)wanted;
            generator->must_pause = generator->allowance < 1;
            break;
        }
        double pause_ms = 1000 * (1 - generator->allowance) / rate;
        if (processor_wait(generator->processor, -1, PAUSE_MS_MIN + (int)pause_ms) == WAIT_STOP)
            return 0;
    }
    return wanted;
}

static bool put_batch(struct generator *generator) {
    const struct generate_config *config = generator->config;
    struct processor *processor = generator->processor;
    uint64_t bytes = MIN(COMMIT_BYTES, flowring_room_bytes(processor->host->node) / COMMITS_IN_FLIGHT);
    uint64_t count = MIN(bytes / MAX(config->size, 1) + 1, COMMIT_COUNT_MAX);

    if (config->count > 0)
        count = MIN(count, config->count - generator->made_count);
    if ((count = await_allowance(generator, count)) == 0)
        return false;
    processor_count(processor, count);
    while (count-- > 0)
        if (!put_next(generator))
            return false;

    return committer_start_number(&generator->committer, "generate", generator->made_count) &&
           (!generator->must_pause || processor_wait(processor, -1, PAUSE_MS_MIN) != WAIT_STOP);
}

static void generate(struct processor *processor, const void *config) {
    const struct generate_config *settings = config;
    struct generator generator = {.processor = processor,
                                  .config = settings,
                                  .committer = {.processor = processor},
                                  .allowance = 1,
                                  .allowance_ns = monotonic_ns()};
    const struct flowring_attribute filename = {flowring_text("filename"), flowring_text(processor->name)};

    memset(generator.content, 'x', sizeof generator.content);
    if (!committer_load_number(&generator.committer, "generate", &generator.made_count) ||
        !succeeded(&generator, flowring_set_common_attributes(processor->session, &filename, 1)))
        return;
    while (settings->count == 0 || generator.made_count < settings->count)
        if (processor_is_stopping(processor) || !put_batch(&generator))
            return;
    committer_await(&generator.committer);
}

#define FIELD(name) offsetof(struct generate_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"size", KEY_SIZE, FIELD(size), "100", .example = "1K",
     .help = "Each flowfile has this many bytes of content: its number from 1, in 20 digits or as many as "
             "fit, and then `x`s."},
    {"rate", KEY_RATE, FIELD(rate), .example = "1000",
     .help = "The processor makes this many flowfiles a second, which may be a fraction. Without this key, "
             "it makes them as fast as the queue takes them."},
    {"count", KEY_COUNT, FIELD(count), .example = "1000000",
     .help = "The processor makes this many in all, across restarts, so raise it to get more. Without this "
             "key there is no end."},
    {0},
};

const struct processor_type GENERATE_TYPE = {
    .name = "generate",
    .summary = "It makes numbered flowfiles, whose `filename` is the processor's name.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct generate_config),
    .main = generate,
};

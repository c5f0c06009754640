#include "node/program/processors/records/compression.h"

#include "transport/base/basics.h"

#include <bzlib.h>
#include <errno.h>
#include <lz4frame.h>
#include <lzma.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

/* 128 MiB is enough for `xz -9` and `zstd --ultra -22`. The other kinds need a few MiB at most. */
enum { WINDOW_BITS_MAX = 27, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

static void move_on(struct passage *passage, size_t input_left, size_t room_left, bool has_ended) {
    *passage = (struct passage){passage->input + (passage->input_size - input_left), input_left,
                                passage->room + (passage->room_size - room_left), room_left, has_ended};
}

static void *discard(void *stream) {
    free(stream);
    return NULL;
}

/* ---- gzip --------------------------------------------------------------------------------------- */

static void *gzip_create(void) {
    z_stream *stream = calloc(1, sizeof *stream);
    return stream != NULL && inflateInit2(stream, GZIP_WINDOW_BITS) == Z_OK ? stream : discard(stream);
}

static int gzip_step(void *decompressor, struct passage *passage) {
    z_stream *stream = decompressor;

    stream->next_in = passage->input;
    stream->avail_in = (unsigned)passage->input_size;
    stream->next_out = passage->room;
    stream->avail_out = (unsigned)passage->room_size;
    int result = inflate(stream, Z_NO_FLUSH);
    move_on(passage, stream->avail_in, stream->avail_out, result == Z_STREAM_END);
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR)
        return 0;
    return result == Z_MEM_ERROR ? ENOMEM : EBADMSG;
}

static void gzip_destroy(void *stream) {
    (void)inflateEnd(stream); /* It fails only for a stream that was never begun. */
    free(stream);
}

/* ---- zstd --------------------------------------------------------------------------------------- */

static void zstd_destroy(void *context) {
    ZSTD_freeDCtx(context);
}

static void *zstd_create(void) {
    ZSTD_DCtx *context = ZSTD_createDCtx();

    if (context != NULL)
        (void)ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, WINDOW_BITS_MAX); /* It is in range. */
    return context;
}

static int zstd_step(void *context, struct passage *passage) {
    ZSTD_inBuffer input = {passage->input, passage->input_size, 0};
    ZSTD_outBuffer room = {passage->room, passage->room_size, 0};
    size_t result = ZSTD_decompressStream(context, &room, &input);

    move_on(passage, input.size - input.pos, room.size - room.pos, result == 0);
    if (!ZSTD_isError(result))
        return 0;
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge)
        return EFBIG;
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? ENOMEM : EBADMSG;
}

/* ---- xz ----------------------------------------------------------------------------------------- */

static void *xz_create(void) {
    lzma_stream *stream = calloc(1, sizeof *stream);
    uint64_t bytes_max = (1U << WINDOW_BITS_MAX) + (1U << 20); /* The decoder's own state counts too. */

    return stream != NULL && lzma_stream_decoder(stream, bytes_max, 0) == LZMA_OK ? stream : discard(stream);
}

static int xz_step(void *decompressor, struct passage *passage) {
    lzma_stream *stream = decompressor;

    stream->next_in = passage->input;
    stream->avail_in = passage->input_size;
    stream->next_out = passage->room;
    stream->avail_out = passage->room_size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    move_on(passage, stream->avail_in, stream->avail_out, result == LZMA_STREAM_END);
    if (result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR)
        return 0;
    return result == LZMA_MEMLIMIT_ERROR ? EFBIG : result == LZMA_MEM_ERROR ? ENOMEM : EBADMSG;
}

static void xz_destroy(void *stream) {
    lzma_end(stream);
    free(stream);
}

/* ---- bzip2 -------------------------------------------------------------------------------------- */

static void *bzip2_create(void) {
    bz_stream *stream = calloc(1, sizeof *stream);
    return stream != NULL && BZ2_bzDecompressInit(stream, 0, 0) == BZ_OK ? stream : discard(stream);
}

static int bzip2_step(void *decompressor, struct passage *passage) {
    bz_stream *stream = decompressor;

    stream->next_in = (char *)passage->input;
    stream->avail_in = (unsigned)passage->input_size;
    stream->next_out = (char *)passage->room;
    stream->avail_out = (unsigned)passage->room_size;
    int result = BZ2_bzDecompress(stream);
    move_on(passage, stream->avail_in, stream->avail_out, result == BZ_STREAM_END);
    if (result == BZ_OK || result == BZ_STREAM_END)
        return 0;
    return result == BZ_MEM_ERROR ? ENOMEM : EBADMSG;
}

static void bzip2_destroy(void *stream) {
    (void)BZ2_bzDecompressEnd(stream); /* It fails only for a stream that was never begun. */
    free(stream);
}

/* ---- lz4 ---------------------------------------------------------------------------------------- */

static void *lz4_create(void) {
    LZ4F_dctx *context;
    return LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)) ? NULL : context;
}

static int lz4_step(void *context, struct passage *passage) {
    size_t used = passage->input_size;
    size_t made = passage->room_size;
    size_t result = LZ4F_decompress(context, passage->room, &made, passage->input, &used, NULL);

    move_on(passage, passage->input_size - used, passage->room_size - made, result == 0);
    return LZ4F_isError(result) ? EBADMSG : 0;
}

static void lz4_destroy(void *context) {
    (void)LZ4F_freeDecompressionContext(context); /* It only tells whether the frame was finished. */
}

/* ---- Knowing them ------------------------------------------------------------------------------- */

static const struct compression GZIP = {"gzip", gzip_create, gzip_step, gzip_destroy};
static const struct compression ZSTD = {"zstd", zstd_create, zstd_step, zstd_destroy};
static const struct compression XZ = {"xz", xz_create, xz_step, xz_destroy};
static const struct compression BZIP2 = {"bzip2", bzip2_create, bzip2_step, bzip2_destroy};
static const struct compression LZ4 = {"lz4", lz4_create, lz4_step, lz4_destroy};

/* A `?` stands for any byte. */
static const struct {
    const char *bytes;
    size_t size;
    size_t telling_size; /* Data that ends after so many of the bytes is no text, but is cut short. */
    const struct compression *compression;
} MAGICS[] = {
    {"\037\213\010", 3, 2, &GZIP},
    {"(\265/\375", 4, 4, &ZSTD},
    {"P*M\030", 4, 4, &ZSTD}, /* pzstd begins with a frame to be skipped. */
    {"\3757zXZ\0", 6, 3, &XZ},
    {"BZh?1AY&SY", 10, 10, &BZIP2},
    {"BZh?\027rE8P\220", 10, 10, &BZIP2}, /* An empty one. */
    {"\004\"M\030", 4, 4, &LZ4},
};

const struct compression *compression_of(struct flowring_slice start) {
    const char *bytes = start.data;

    for (size_t index = 0; index < COUNT_OF(MAGICS); index++) {
        const char *magic = MAGICS[index].bytes;
        size_t size = MIN(start.size, MAGICS[index].size);
        size_t same = 0;
        while (same < size && (magic[same] == bytes[same] || magic[same] == '?'))
            same++;
        if (same == size && size >= MAGICS[index].telling_size)
            return MAGICS[index].compression;
    }
    return NULL;
}

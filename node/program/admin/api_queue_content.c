/*
 * GET /api/queues/QUEUE/flowfiles/UUID. A signature in the head needs the whole body at hand, so content of
 * any size goes either to a bearer of the token, or in pieces that are each signed: see proof.h.
 */
#include "node/program/admin/api_queues.h"
#include "node/program/admin/auth.h"
#include "node/program/admin/canvass.h"
#include "node/program/admin/reply.h"

#include <stdlib.h>

#define CONTENT_TYPE "application/octet-stream"
#define SIGNED_WHOLE_BYTES_MAX (16 * MIB)

struct download {
    struct flowring_browser *browser;
    uint64_t left_size;
    struct flowring_slice unread; /* Of what the browser last gave. */
    struct flowring_error error;

    bool is_in_pieces;
    struct request_proof proof;
    uint64_t piece_count;
    struct encoder piece;
    struct flowring_slice unsent;
    bool has_ended;
};

static void download_free(void *argument) {
    struct download *download = argument;

    flowring_browser_destroy(download->browser);
    encoder_fini(&download->piece);
    free(download);
}

/* Gives some bytes, or FLOWRING_END once there are none left. */
static enum flowring_status read_some(struct download *download, struct flowring_slice *bytes) {
    if (download->left_size == 0)
        return FLOWRING_END;
    while (download->unread.size == 0) {
        enum flowring_status status =
            flowring_browser_read(download->browser, &download->unread, MEMBER_TIMEOUT_MS, &download->error);
        if (status != FLOWRING_OK)
            return status;
    }
    *bytes = slice_take(&download->unread, MIN(download->left_size, PIECE_BYTES_MAX));
    download->left_size -= bytes->size;
    return FLOWRING_OK;
}

static bool sign_next_piece(struct download *download) {
    struct flowring_slice bytes = flowring_text("");
    enum flowring_status status = read_some(download, &bytes);
    enum piece_kind kind = status == FLOWRING_OK    ? PIECE_CONTENT
                           : status == FLOWRING_END ? PIECE_END
                                                    : PIECE_ERROR;

    if (kind == PIECE_ERROR)
        bytes = flowring_text(download->error.message);
    struct piece_head head =
        piece_head_of(download->proof.key, download->proof.signature, download->piece_count++, kind, bytes);
    encode_raw(encoder_reset(&download->piece), head.text, PIECE_HEAD_BYTES);
    encode_raw(&download->piece, bytes.data, bytes.size);
    download->unsent = encoder_slice(&download->piece);
    download->has_ended = kind != PIECE_CONTENT;
    return !download->piece.failed;
}

static ssize_t send_some(void *argument, uint64_t position, char *room, size_t room_size) {
    struct download *download = argument;

    (void)position;
    if (download->unsent.size == 0 && download->has_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (download->unsent.size == 0 &&
        !(download->is_in_pieces ? sign_next_piece(download)
                                 : read_some(download, &download->unsent) == FLOWRING_OK))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    struct flowring_slice bytes = slice_take(&download->unsent, room_size);
    ASSERT(bytes.data != NULL);
    memcpy(room, bytes.data, bytes.size);
    return (ssize_t)bytes.size;
}

static struct http_reply send_whole(struct download *download) {
    struct encoder content = {0};
    struct flowring_slice bytes;
    enum flowring_status status;

    if (download->left_size > SIGNED_WHOLE_BYTES_MAX)
        return reply_error(
            MHD_HTTP_CONTENT_TOO_LARGE,
            "this content has %s, and one signed reply holds %s; give a limit, or use flowring "
            "queues show",
            format_bytes(download->left_size).text, format_bytes(SIGNED_WHOLE_BYTES_MAX).text);
    while ((status = read_some(download, &bytes)) == FLOWRING_OK)
        encode_raw(&content, bytes.data, bytes.size);
    encode_raw(&content, "", 1); /* So that even empty content has an address. */
    if (status == FLOWRING_END && !content.failed)
        return reply_bytes(MHD_HTTP_OK, CONTENT_TYPE, encoder_text(&content), content.size - 1);
    encoder_fini(&content);
    return status == FLOWRING_END ? reply_json(MHD_HTTP_OK, NULL) : reply_not_done(status, &download->error);
}

static struct http_reply send_content(const struct api_request *request, struct canvassed *holder,
                                      uint64_t limit) {
    struct download *download = malloc(sizeof *download);
    bool is_signed = auth_is_signed(request->proof);

    if (download == NULL)
        return reply_json(MHD_HTTP_OK, NULL);
    *download =
        (struct download){holder->browser, MIN(holder->sighting->flowfile->size, limit),
                          .is_in_pieces = is_signed && api_parameter(request, PIECES_PARAMETER) != NULL,
                          .proof = *request->proof};
    holder->browser = NULL;
    if (download->is_in_pieces || (!is_signed && download->left_size > FLOWRING_WHOLE_BYTES_MAX))
        return reply_stream(CONTENT_TYPE, download->is_in_pieces ? MHD_SIZE_UNKNOWN : download->left_size,
                            send_some, download, download_free);
    struct http_reply reply = send_whole(download);
    download_free(download);
    return reply;
}

/* One that is on its way may be in two places, and is about to leave one. */
static struct canvassed *find_holder(const struct canvass *canvass) {
    struct canvassed *holder = NULL;

    ARRAY_EACH (member, &canvass->members)
        if (member->sighting != NULL && (holder == NULL || member->sighting->stage < holder->sighting->stage))
            holder = member;
    return holder;
}

static struct http_reply refuse_uuid(const struct canvass *canvass, const char *uuid) {
    json_t *unreached = canvass_describe_unreached(canvass);
    struct http_reply reply =
        reply_error(MHD_HTTP_NOT_FOUND, "no flowfile \"%.255s\" was found in %s%s", uuid, canvass->queue,
                    json_array_size(unreached) > 0 ? unreached_to_text(unreached).text
                                                   : "; it may have moved on, so list the queue again");

    json_decref(unreached);
    return reply;
}

struct http_reply queue_content(const struct queue_request *request) {
    uint64_t limit = UINT64_MAX;
    struct canvass canvass;
    struct http_reply reply;

    if (!api_count_parameter(request->api, "limit", &limit))
        return reply_error(MHD_HTTP_BAD_REQUEST, "limit must be a number of bytes");
    if (canvass_init(&canvass, request->api->node, request->queue, NULL)) {
        canvass_browse(&canvass, request->uuid);
        struct canvassed *holder = find_holder(&canvass);
        reply =
            holder != NULL ? send_content(request->api, holder, limit) : refuse_uuid(&canvass, request->uuid);
    } else {
        reply = reply_json(MHD_HTTP_OK, NULL);
    }
    canvass_fini(&canvass);
    return reply;
}

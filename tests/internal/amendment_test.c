#include "transport/batch/amendment.h"

#include <criterion/criterion.h>

enum { COUNT = 100 };

static struct buffer *compressed_original(struct buffer_pool *pool) {
    struct batch_builder builder = {0};
    cr_assert(builder_reserve(&builder, pool, 64 * KIB, 0));
    builder_add_id(&builder, (struct flowring_id){1, 1000});
    builder_add_item(&builder, ITEM_COMMON, flowring_text("\4path\1/"));
    for (uint32_t i = 0; i < COUNT; i++)
        builder_add_flowfile(&builder, 0, flowring_text("the same line, again and again"));
    return builder_seal(&builder, BATCH_LZ4, 0);
}

/* As when a batch leaves the cache between two takes of one commit. */
Test(amendment, makes_the_same_batch_as_copies_from_two_places_in_memory) {
    struct buffer_pool pool;
    struct batch_view *views[2];
    struct batch_builder builder = {0};
    struct copier copier = {0};
    struct step step = {0};
    const struct flowring_slice changes = flowring_text("\5stage\5done");
    buffer_pool_init(&pool, MIB);
    struct buffer *batch = compressed_original(&pool);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        cr_assert_eq(view_open(batch, &views[i], NULL), FLOWRING_OK);
    cr_assert_neq(views[0]->body.data, views[1]->body.data);

    cr_assert(builder_reserve(&builder, &pool, 64 * KIB, 0));
    for (uint32_t index = 0; index < COUNT; index += 1 + (index % 7 == 0)) {
        struct batch_cursor cursor = view_seek(views[index >= COUNT / 2], index);
        struct batch_item item;
        cursor_next(&cursor, &item);
        step_add(&step, index, changes);
        builder_add_copy(&builder, &copier, &item, changes);
    }
    struct buffer *copied = builder_seal(&builder, BATCH_LZ4, 0);
    struct buffer *amendment = step_seal(&step, &pool);
    cr_assert_eq(batch_amend(&batch, buffer_slice(amendment)), FLOWRING_OK);
    cr_assert(slice_equal(buffer_slice(batch), buffer_slice(copied)));

    for (size_t i = 0; i < COUNT_OF(views); i++)
        view_release(views[i]);
    buffer_release(amendment);
    buffer_release(copied);
    buffer_release(batch);
    step_fini(&step);
    buffer_pool_fini(&pool);
}

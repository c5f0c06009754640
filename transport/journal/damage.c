#include "transport/base/checksum.h"
#include "transport/journal/internal.h"

#include <inttypes.h>

struct file_name damage_file(const struct damage *damage) {
    return damage->kind == DAMAGE_IDENTITY ? (struct file_name){IDENTITY_NAME}
                                           : segment_name(damage->segment_number);
}

struct file_name damage_keepsake(const struct damage *damage, struct flowring_slice bytes) {
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, "damaged-%.30s-%" PRIu32 "-%08" PRIx32,
                   damage_file(damage).text, (uint32_t)damage->offset,
                   (uint32_t)checksum(bytes.data, bytes.size, 0));
    return name;
}

static struct flowring_error what_is_wrong(const struct damage *damage) {
    struct flowring_error text;
    if (damage->kind == DAMAGE_MISSING || (damage->kind == DAMAGE_IDENTITY && damage->size == 0))
        error_write(&text, "is missing");
    else if (damage->kind == DAMAGE_IDENTITY)
        error_write(&text, "is damaged");
    else if (damage->kind == DAMAGE_END)
        error_write(&text, "is cut short, and lacks its records from byte %" PRIu64 " on", damage->offset);
    else if (damage->kind == DAMAGE_RECORDS)
        error_write(&text, "is damaged from byte %" PRIu64 " to %" PRIu64, damage->offset,
                    damage->offset + damage->size);
    else
        error_write(&text, "has a damaged %s at byte %" PRIu64,
                    damage->kind == DAMAGE_BATCH ? "batch" : "record", damage->offset);
    return text;
}

static struct flowring_error what_is_lost(const struct damage *damage) {
    const char *verb = damage->lost_count == 1 ? "is" : "are";
    const char *plural = damage->lost_count == 1 ? "" : "s";
    struct flowring_error text;
    if (damage_is_mendable(damage))
        error_write(&text, "it can be restored, so nothing is lost");
    else if (damage->lost_operations)
        error_write(&text, "whatever was recorded there is lost, so all flowfiles here count as possible "
                           "duplicates, and a source may read again what it has sent");
    else if (damage->lost_count == 0)
        error_write(&text, "it costs no flowfile");
    else if (damage->queue_name != NULL)
        error_write(&text, "%" PRIu64 " flowfile%s of the queue \"%s\" %s lost", damage->lost_count, plural,
                    damage->queue_name, verb);
    else
        error_write(&text, "%" PRIu64 " flowfiles of several queues are lost", damage->lost_count);
    return text;
}

void damage_describe(const struct damage *damage, const char *directory, struct flowring_error *sentence) {
    error_write(sentence, "%s/%s %s; %s%s%s", directory, damage_file(damage).text,
                what_is_wrong(damage).message, what_is_lost(damage).message,
                damage->kept_as.text[0] != '\0' ? "; the bytes are kept in " : "", damage->kept_as.text);
}

struct damage *journal_note_damage(struct journal *journal, const struct damage *damage) {
    if (!ARRAY_APPEND(&journal->recovery.damage, *damage)) {
        runtime_fail_no_memory(journal->runtime);
        return NULL;
    }
    journal->recovery.gap_count += damage->lost_operations;
    return ARRAY_LAST(&journal->recovery.damage);
}

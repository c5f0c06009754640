/* What compare.c, match.c and leftovers.c share. */
#pragma once

#include "node/program/processors/reader/reader.h"

/* Whether no file has claimed it in this scan. */
bool known_is_free(const struct reader *reader, const struct known_file *known);

/* Whether it is free although a file has its name. */
bool known_is_being_replaced(const struct reader *reader, const struct known_file *known);

void file_claim(struct reader *reader, struct watched_file *file, struct known_file *known);

/* Whether it begins with what the row's mark covers. One that cannot be read may, so it is left unsure. */
bool file_fits(struct reader *reader, struct watched_file *file, const struct known_file *known);

/* Takes a mark at the end of its content. */
bool file_mark_end(struct reader *reader, struct watched_file *file, struct file_mark *mark);

/* Whether `original` begins with all that `copy` holds. */
bool file_repeats(struct reader *reader, struct watched_file *copy, struct watched_file *original);

/* While NAME is there, NAME.gz is not read: it is most likely being made from it, and later takes its row. */
bool file_is_archive_of_present_one(struct reader *reader, struct watched_file *file);

void admit_new_files(struct reader *reader);
void review_free_rows(struct reader *reader, bool is_complete);

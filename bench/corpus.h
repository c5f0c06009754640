/* The bytes that flowfiles are cut from, prepared before the clock starts. */
#pragma once

#include "node/program/base/flags.h"

/* The rest of the rows for --corpus and --random. */
#define CORPUS_FLAG                                                                                        \
    .argument = "FILE...",                                                                                 \
    .help = "Cut the content from these files, in place of generated log text. They are joined, up to 64 " \
            "MiB, and used round and round. Under 64 KiB they compress far better than real data."
#define RANDOM_FLAG .help = "Send random bytes, which do not compress."

enum { CORPUS_BYTES_MAX = 64 << 20 };

struct corpus {
    unsigned char *bytes;
    size_t size;        /* Never 0. */
    const char *origin; /* For the report: "files", "random bytes" or "generated log text". */
};

/* Joins the files, up to 64 MiB of them. Without any it generates the same bytes every time. */
bool corpus_init(struct corpus *corpus, const text_list *paths, bool random, struct flowring_error *error);
void corpus_fini(struct corpus *corpus);

/* Makes `--corpus *.log` work, where the shell turns all but the first file into operands. */
bool corpus_gather_paths(text_list *paths, const text_list *operands, bool random,
                         struct flowring_error *error);

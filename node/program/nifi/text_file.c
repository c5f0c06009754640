#include "node/program/nifi/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *text_file_read(const char *path, size_t *size, struct failure *failure) {
    char *text = malloc(TEXT_FILE_BYTES_MAX + 1);
    /* Opened by its name, another user's pipe would be refused, as it is under sudo -u. */
    FILE *file = text == NULL ? NULL : strcmp(path, "/dev/stdin") == 0 ? stdin : fopen(path, "re");
    bool is_whole = false;

    *size = file != NULL ? fread(text, 1, TEXT_FILE_BYTES_MAX + 1, file) : 0;
    if (file == NULL || ferror(file))
        fail_errno(failure, "cannot read %s", path);
    else if (*size > TEXT_FILE_BYTES_MAX)
        fail(failure, "%s is over %d KiB; check that it is the right file", path, TEXT_FILE_BYTES_MAX / 1024);
    else
        is_whole = true;
    if (file != NULL && file != stdin)
        fclose(file);
    if (!is_whole) {
        free(text);
        return NULL;
    }
    text[*size] = '\0';
    return text;
}

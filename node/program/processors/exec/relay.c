#include "node/program/processors/exec/relay.h"

#include "node/program/base/files.h"
#include "node/program/base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { PIPE_BYTES = 64 * 1024 };

bool relay_open(struct relay *relay) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    relay->reader = ends[0];
    relay->writer = ends[1];
    return fcntl(relay->reader, F_SETFL, O_NONBLOCK) == 0;
}

static void end_line(struct relay *relay) {
    if (relay->size == 0)
        return;
    log_warning("the command of \"%s\" says: %.*s", relay->name, (int)relay->size, relay->line);
    snprintf(relay->last_line, RELAY_LINE_BYTES_MAX, "%.*s", (int)relay->size, relay->line);
    relay->size = 0;
}

void relay_pass_on(struct relay *relay) {
    char bytes[PIPE_BYTES];
    ssize_t size = relay->reader >= 0 ? read(relay->reader, bytes, sizeof bytes) : 0;

    for (ssize_t index = 0; index < size; index++) {
        if (bytes[index] == '\n' || relay->size == sizeof relay->line)
            end_line(relay);
        if (bytes[index] != '\n' && bytes[index] != '\0')
            relay->line[relay->size++] = bytes[index];
    }
}

void relay_close(struct relay *relay) {
    relay_pass_on(relay);
    end_line(relay);
    close_fd(&relay->writer);
    close_fd(&relay->reader);
}

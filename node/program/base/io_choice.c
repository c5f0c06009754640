#include "node/program/base/io_choice.h"

#include "node/program/base/format.h"

bool io_choice_settle(struct setting_list *node) {
    struct flowring_io_choice choice = {.size = sizeof choice};
    struct flowring_error error;

    if (flowring_io_choose(node->items, &choice, &error) != FLOWRING_OK) {
        complain("%s", error.message);
        return false;
    }
    if (choice.note[0] != '\0')
        complain("%s", choice.note);
    bool is_epoll = strcmp(choice.io, "epoll") == 0;
    settings_set(node, "io", is_epoll ? "epoll" : "uring"); /* The list keeps the pointer. */
    if (is_epoll) {
        settings_set(node, "sqpoll", "false");
        settings_set(node, "zero-copy", "false");
    }
    return true;
}

#pragma once

#include <flowring/flowring.h>

/* Refuses a newer format. It comes first, since a secret or a flow may be written there before the journal.
 */
enum flowring_status data_dir_check_format(const char *data_dir, struct flowring_error *error);

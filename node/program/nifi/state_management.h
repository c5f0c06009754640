/* NiFi's state-management.xml. */
#pragma once

#include "node/program/nifi/conf.h"

/* Sets the options that the cluster provider of that id gives. Its connect string goes to `connect_option`.
 */
void state_management_read(struct conf *conf, const char *path, const char *provider_id,
                           const char *connect_option);

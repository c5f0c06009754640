#pragma once

#include "transport/link/keyring.h"

/* Reads the secret file. The caller wipes the keyring, whatever the outcome. */
enum flowring_status secret_load(const char *path, bool may_create, struct keyring *keyring,
                                 struct flowring_error *error);

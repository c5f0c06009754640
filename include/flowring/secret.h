/* The cluster's secret, and the token for administration. */
#ifndef FLOWRING_SECRET_H
#define FLOWRING_SECRET_H

#include <flowring/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FLOWRING_TOKEN_SIZE 65

/* Both block on the disk. Creating answers FLOWRING_IN_USE if the file exists, and leaves it alone. */
enum flowring_status flowring_secret_create(const char *path, struct flowring_error *error);

/*
 * A rotation has two steps, and the file must reach every node after each. The first adds a new secret to it,
 * or answers FLOWRING_IN_USE if it has one. The second drops the old. Both block on the disk.
 */
enum flowring_status flowring_secret_rotate(const char *path, struct flowring_error *error);
enum flowring_status flowring_secret_retire(const char *path, struct flowring_error *error);

/*
 * Reads the node's secret-file again, and blocks on the disk. Links that were opened with a secret that is
 * gone are dialled anew, and lose nothing. After a failure the node keeps the secrets that it had.
 */
enum flowring_status flowring_secret_reload(struct flowring_node *node, struct flowring_error *error);

/* Whether it is the token of a secret that the node holds. The time taken tells nothing of the right one. */
bool flowring_token_is_valid(struct flowring_node *node, struct flowring_slice token);

/* The token of each secret that the node holds, the old one first. Returns false past the last. */
bool flowring_token_at(struct flowring_node *node, size_t index, char token[FLOWRING_TOKEN_SIZE]);

/*
 * The token for administration, as terminated hexadecimal. It does not give the secret away. During a
 * rotation it is the old secret's, which every node still has. Blocks on the disk.
 */
enum flowring_status flowring_secret_token(const char *path, char token[FLOWRING_TOKEN_SIZE],
                                           struct flowring_error *error);

#define FLOWRING_SECRET_ID_SIZE 17

/* Tells the newest secret in a file from any other, and opens nothing. Blocks on the disk. */
enum flowring_status flowring_secret_id(const char *path, char id[FLOWRING_SECRET_ID_SIZE],
                                        struct flowring_error *error);

/*
 * The files and directories that nobody but the node is meant to read, such as its secret and its data, for
 * an engine that reads files on behalf of others. NULL past the last. A path lasts as long as the node.
 */
const char *flowring_private_path(const struct flowring_node *node, size_t index);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif

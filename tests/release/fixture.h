/* For the tests that open what an earlier cluster stored. */
#pragma once

/* A stored roster names ports that the test does not own, so it keeps off the machine's if it may. */
void isolate_network(void);

/*
 * Copies what that directory holds into the scratch directory, and writes the secret that it was made with.
 */
void copy_fixture(const char *directory);

/* flowring node: one long-running member of a cluster. */
#pragma once

int node_main(int argc, char **argv);

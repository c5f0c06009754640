/* The commands that look after a cluster. */
#pragma once

int status_main(int argc, char **argv);
int nodes_main(int argc, char **argv);
int flow_main(int argc, char **argv);
int journal_main(int argc, char **argv);
int secret_main(int argc, char **argv);

/* Writes out the program's buffered output, if the signal would end the process. */
void methane_flush_before(int signal);

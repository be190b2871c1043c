// A library that opens its log as it is loaded, and writes to it at exit.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static int log_file;

__attribute__((constructor)) static void open_log(void) { log_file = dup(STDERR_FILENO); }

__attribute__((destructor)) static void write_log(void) {
  dprintf(log_file, "%s ends\n", program_invocation_short_name);
}

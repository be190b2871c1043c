// Exits with 42 if its own default options are in force.
#include <stddef.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's name.
const char* __asan_default_options(void) { return "exitcode=42:symbolize=0"; }

void __asan_report_store1(void*);  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

int main(void) { __asan_report_store1(NULL); }

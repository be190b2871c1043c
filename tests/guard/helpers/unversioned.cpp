// Linked without libc, so that its references name no version.
#include <unistd.h>

extern "C" {
extern decltype(&pwrite) const by_table = pwrite;
ssize_t by_call(int file, const void* bytes, size_t size) { return write(file, bytes, size); }
}

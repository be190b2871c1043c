// Stands in for an MPI library, which hands memory to the kernel behind libc's back.
#include <sys/syscall.h>

#include <cstddef>

extern "C" long mock_send(int file, const void* bytes, size_t size) {
  long result = SYS_write;
  asm volatile("syscall" : "+a"(result) : "D"(file), "S"(bytes), "d"(size) : "rcx", "r11", "memory");
  return result;
}

// Its constructor writes the array that the program names, without libc.
#include <sys/syscall.h>

#include <cstdlib>

extern "C" long write_raw(long file, long first, long count) {
  long result = SYS_write;
  asm volatile("syscall" : "+a"(result) : "D"(file), "S"(first), "d"(count) : "rcx", "r11", "memory");
  return result;
}

[[gnu::constructor]] static void write_at_load() {
  char* text = getenv("WRITE_AT_LOAD");
  long words[3];
  for (long& word : words) word = strtol(text, &text, 10);
  write_raw(words[0], words[1], words[2]);
}

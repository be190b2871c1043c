// host LIBRARY before|after [FUNCTION] opens the library before or after its own first transfer. It calls the
// function, or waits for the library to end the process.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string_view>
#include <vector>

extern "C" uint64_t native_produce(uint32_t* address, size_t words, uint32_t seed);

int main(int count, char** arguments) {
  std::vector<uint32_t> result(1 << 20);
  if (arguments[2] == std::string_view("after")) native_produce(result.data(), result.size(), 1);
  void* library = dlopen(arguments[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  if (count < 4)
    for (;;) pause();
  reinterpret_cast<void (*)()>(dlsym(library, arguments[3]))();
}

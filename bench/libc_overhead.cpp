// What the guards cost a program that never calls OpenCL.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "bench/measure.h"
#include "bench/small_blocks.h"
#include "bench/turns.h"
#include "support/process.h"

namespace bench {
namespace {

constexpr unsigned pairs = 40, turns = 50;

const int zeros = open("/dev/zero", O_RDONLY), sink = open("/dev/null", O_WRONLY);

void copy_through(void* block, size_t bytes) {
  REQUIRE(read(zeros, block, bytes) > 0 && write(sink, block, bytes) > 0);
}

template <size_t bytes>
void allocate_and_copy() {
  void* block = allocate(bytes);
  copy_through(block, bytes);
  free(block);
}

void start_process() {
  const char* arguments[] = {"true", nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, "/bin/true", nullptr, nullptr, const_cast<char**>(arguments), environ) == 0);
  REQUIRE(waitpid(child, nullptr, 0) == child);
}

constexpr Load loads[] = {
    {"malloc, read, write, free of 64 B", allocate_and_copy<64>, 1000},
    {"the same, in a process with threads", allocate_and_copy<64>, 1000, true},
    {"malloc, read, write, free of 4 KiB", allocate_and_copy<4 * KiB>, 1000},
    {"malloc, read, write, free of 256 KiB", allocate_and_copy<256 * KiB>, 200},
    {"free, malloc, fill among 4,096 blocks", replace_one_of_many, 4000},
    {"malloc and free of 64 B, nothing else", [] { free(allocate(64)); }, 30000},
    {"start and end a process", start_process, 1},
};

int compare(const std::string& library) {
  if (access(library.c_str(), R_OK) != 0) {
    fprintf(stderr, "cannot read %s\nusage: libc-overhead [PRELOAD_LIBRARY]\n", library.c_str());
    return 2;
  }
  print_costs(loads, library, pairs, turns);
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == bench::serve_option) {
    bench::serve(bench::loads);
    return 0;
  }
  return bench::compare(argc == 2 ? argv[1] : support::preloadable_path("libgpuvm-preload.so"));
}

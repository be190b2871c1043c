// The moment at which pages become accessible, which threads that merely fault almost never meet.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "limits/subject.h"
#include "support/unguarded.h"

using namespace support;

namespace {

// Asks the kernel, behind the guards' back and without a fault.
bool is_readable(const void* address) { return unguarded_call(SYS_access, address, F_OK) != -EFAULT; }

}  // namespace

CASE(pages, are_right_from_the_moment_that_they_can_be_read) {
  Subject subject(16 * MiB);
  const size_t late = subject.words.size() - words_in(2 * page_bytes);
  for (unsigned round = 0; round < 12; ++round) {
    subject.stir();
    const std::jthread eager([&] {
      while (!is_readable(&subject.words[late])) {
      }
      subject.check(late);
    });
    if (round % 2) subject.check();
    if (fork() == 0) _exit(0);  // brings all of it home in large steps
  }
  REQUIRE_FAULTS();
}

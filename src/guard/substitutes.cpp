#include "guard/substitutes.h"

#include <cerrno>

#include "os/message.h"

namespace gpuvm::guard {
namespace {

template <long number>
Word by_system_call(Word a, Word b, Word c, Word d, Word e) {
  constexpr size_t signal_set_bytes = 8;  // epoll_pwait2 takes it; the others have no sixth argument
  const long result = os::sys(number, a, b, c, d, e, signal_set_bytes);
  if (result < 0) errno = static_cast<int>(-result);
  return result < 0 ? failure : result;
}

Word fill_randomly(Word address, Word size, Word, Word, Word) {
  for (Range left = bytes_at(address, size); !left.empty();) {
    const long filled = os::sys(SYS_getrandom, left.begin, left.size(), 0);
    if (filled < 0 && filled != -EINTR) os::die("arc4random_buf cannot get random bytes");
    left.begin += std::max(filled, 0L);
  }
  return 0;
}

Word unsupported(Word, ...) {
  errno = ENOSYS;
  return failure;
}

// Everything guarded that came after glibc 2.34.
constexpr struct {
  std::string_view name;
  Word (*function)(Word, Word, Word, Word, Word);
} substitutes[] = {
    {"arc4random_buf", fill_randomly},
    {"epoll_pwait2", by_system_call<SYS_epoll_pwait2>},
    {"fsconfig", by_system_call<SYS_fsconfig>},
    {"fsopen", by_system_call<SYS_fsopen>},
    {"fspick", by_system_call<SYS_fspick>},
    {"mount_setattr", by_system_call<SYS_mount_setattr>},
    {"move_mount", by_system_call<SYS_move_mount>},
    {"mseal", by_system_call<SYS_mseal>},
    {"open_tree", by_system_call<SYS_open_tree>},
    {"openat2", by_system_call<SYS_openat2>},
    {"pidfd_send_signal", by_system_call<SYS_pidfd_send_signal>},
    {"process_madvise", by_system_call<SYS_process_madvise>},
};

}  // namespace

Function substitute_for(std::string_view name) {
  for (const auto& substitute : substitutes)
    if (substitute.name == name)
      return reinterpret_cast<Function>(reinterpret_cast<void*>(substitute.function));
  return unsupported;
}

}  // namespace gpuvm::guard

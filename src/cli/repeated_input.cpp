#include "cli/repeated_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <utility>

#include "cli/messages.h"
#include "cli/process.h"

namespace gpuvm::cli {
namespace {

// False at the end of the input. SIGTERM is held off while bytes are on their way into the spool.
bool spool_more(const Descriptor& spool) {
  sigset_t all_but_term = all_signals();
  sigdelset(&all_but_term, SIGTERM);
  pollfd input{STDIN_FILENO, POLLIN, 0};
  ppoll(&input, 1, nullptr, &all_but_term);
  std::array<char, 65536> bytes;
  const ssize_t size = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (size <= 0) return false;
  checked(spool.write_all({bytes.data(), static_cast<size_t>(size)}) ? 0 : -1, "keep the program's input");
  return true;
}

void feed(const Descriptor& spool, const Descriptor& pipe) {
  std::signal(SIGTERM, SIG_DFL);
  const sigset_t term = only_signal(SIGTERM);
  for (off_t offset = 0;;) {
    const std::string bytes = spool.read_at(offset);
    if (bytes.empty() && !spool_more(spool)) return;
    sigprocmask(SIG_UNBLOCK, &term, nullptr);
    if (!pipe.write_all(bytes)) return;
    sigprocmask(SIG_BLOCK, &term, nullptr);
    offset += std::ssize(bytes);
  }
}

}  // namespace

RepeatedInput::RepeatedInput(const Descriptor& spool) : file_start_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {
  if (isatty(STDIN_FILENO)) {
    input_ = Descriptor(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  } else if (file_start_ < 0) {
    Pipe pipe;
    feeder_ = start_child([&] { feed(spool, pipe.writer); });
    input_ = std::move(pipe.reader);
  }
}

bool RepeatedInput::end() {
  if (file_start_ >= 0) lseek(STDIN_FILENO, file_start_, SEEK_SET);
  if (!feeder_) return true;
  kill(feeder_, SIGTERM);
  int status = 0;
  waitpid(std::exchange(feeder_, 0), &status, 0);
  return !WIFEXITED(status) || WEXITSTATUS(status) == 0;
}

}  // namespace gpuvm::cli

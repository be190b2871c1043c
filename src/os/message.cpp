#include "os/message.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "os/launcher.h"
#include "os/signals.h"
#include "os/syscall.h"

namespace gpuvm::os {

void Text::append(std::string_view words) {
  // Control characters in a name from outside would break the line or drive the terminal.
  for (const char letter : words)
    if (size_ + 1 < text_.size()) text_[size_++] = static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
}

void Text::append_digits(uint64_t number, unsigned base) {
  std::array<char, 20> digits;
  size_t first = digits.size();
  do {
    digits[--first] = "0123456789abcdef"[number % base];
    number /= base;
  } while (number);
  append({&digits[first], digits.size() - first});
}

void Text::append(int64_t number) {
  if (number < 0) append("-");
  append_digits(number < 0 ? -static_cast<uint64_t>(number) : number, 10);
}

void Text::append(Bytes bytes) {
  append_digits(bytes.count, 10);
  append(" bytes");
  if (bytes.count < MiB) return;
  const size_t unit = bytes.count < GiB ? MiB : GiB;
  append(" (");
  append_digits(bytes.count / unit, 10);
  append(".");
  append_digits(bytes.count % unit * 10 / unit, 10);
  append(unit == MiB ? " MiB)" : " GiB)");
}

void Text::append(Range range) {
  append("0x");
  append_digits(range.begin, 16);
  append("-0x");
  append_digits(range.end, 16);
}

Text line_start() {
  const std::optional<unsigned> rank = placement().rank;
  return rank ? Text("gpuvm: rank ", *rank, ": ") : Text("gpuvm: ");
}

// One write, so that the lines of several processes do not mix.
void Text::print_line() const {
  const Text start = line_start();
  const iovec parts[] = {{const_cast<char*>(start.c_str()), start.size_},
                         {const_cast<char*>(text_.data()), size_},
                         {const_cast<char*>("\n"), 1}};
  // A line that meets a closed pipe or `ulimit -f` must not end the program.
  const SignalSet mask = change_mask(SIG_BLOCK, signal_bit(SIGPIPE) | signal_bit(SIGXFSZ));
  const long result = sys(SYS_writev, STDERR_FILENO, parts, std::size(parts));
  if (result == -EPIPE || result == -EFBIG) {
    const SignalSet raised = signal_bit(result == -EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec at_once{};
    sys(SYS_rt_sigtimedwait, &raised, nullptr, &at_once, sizeof raised);
  }
  change_mask(SIG_SETMASK, mask);
}

void abort_process() { abort(); }

}  // namespace gpuvm::os

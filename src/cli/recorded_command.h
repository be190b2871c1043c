// What `gpuvm report` must know of the run around it, beyond the Counters and the Recording. It is shared as
// they are, since a long command line would not fit in a variable.
#pragma once

#include <array>

#include "cli/supervisor.h"
#include "os/settings.h"

namespace gpuvm::cli {

struct RecordedCommand {
  static constexpr uint64_t current_format = 0x6770'7576'6d43'0001;
  static constexpr const char* variable = "GPUVM_COMMAND";

  uint64_t format;
  Policy policy;
  uint32_t size;
  std::array<char, size_t{256} << 10> text;  // each word ends in a NUL

  // Keeps as many words as fit.
  void store(const Words& command) {
    for (const std::string& word : command) {
      if (word.size() >= text.size() - size) break;
      size += word.copy(&text[size], word.size()) + 1;
    }
  }

  Words words() const {
    Words command;
    std::string_view rest(text.data(), std::min<size_t>(size, text.size()));
    for (size_t end = 0; (end = rest.find('\0')) != rest.npos; rest.remove_prefix(end + 1))
      command.emplace_back(rest.substr(0, end));
    return command;
  }
};

}  // namespace gpuvm::cli

#include "cli/descriptor.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "cli/messages.h"

namespace gpuvm::cli {

std::string Descriptor::shared_path() const {
  // Not getpid(): /proc may belong to another namespace.
  return std::filesystem::canonical("/proc/self") / "fd" / std::to_string(number_);
}

bool Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(number_, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

std::string Descriptor::read_at(off_t offset) const {
  std::string bytes(size_t{64} << 10, '\0');
  bytes.resize(checked(pread(number_, bytes.data(), bytes.size(), offset), "read a file"));
  return bytes;
}

Pipe::Pipe() {
  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "make a pipe");
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

Descriptor nameless_file() {
  std::string path = std::filesystem::temp_directory_path() / "gpuvm-XXXXXX";
  Descriptor file(checked(mkostemp(path.data(), O_CLOEXEC), "make a temporary file"));
  unlink(path.c_str());
  return file;
}

}  // namespace gpuvm::cli

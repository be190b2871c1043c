#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

namespace gpuvm::cli {

// Owns a file descriptor. The tool opens all of its own with close-on-exec, so that programs never see them.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

  // A name by which other processes can open the file for as long as the tool lives.
  std::string shared_path() const;

  // False, with errno set, if some bytes could not be written.
  [[nodiscard]] bool write_all(std::string_view bytes) const;

  // Up to 64 KiB from this offset; nothing at the end of the file.
  std::string read_at(off_t offset) const;

 private:
  int number_;
};

struct Pipe {
  Pipe();
  Descriptor reader, writer;
};

// An empty file in the folder for temporary files. It has no name, so nothing can be left behind.
Descriptor nameless_file();

}  // namespace gpuvm::cli

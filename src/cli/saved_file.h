#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <vector>

#include "cli/descriptor.h"

namespace gpuvm::cli {

// What a path held at one moment: the symbolic links that it led through, and a regular file or nothing.
class SavedFile {
 public:
  // Copies the bytes into `copy`, an empty file. Refuses a folder, a device or a pipe.
  SavedFile(const std::filesystem::path& path, Descriptor copy);

  bool exists() const { return status_.st_mode != 0; }
  const Descriptor& bytes() const { return copy_; }

  // Makes the path as it was, with the file's mode and modification time. Touches nothing that already is.
  void restore() const;

 private:
  struct Link {
    std::filesystem::path path, text;
  };

  void rewrite() const;

  std::vector<Link> links_;
  std::filesystem::path target_;
  struct stat status_ = {};
  Descriptor copy_;
};

// Not open if the path leads to nothing. Refuses anything but a regular file.
Descriptor open_regular_file(const std::filesystem::path& path);

}  // namespace gpuvm::cli

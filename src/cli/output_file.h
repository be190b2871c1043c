#pragma once

#include "cli/descriptor.h"
#include "cli/report/report.h"

namespace gpuvm::cli {

// A file to be written after a run. It replaces nothing but an empty file or an earlier report or trace.
class OutputFile {
 public:
  // Refuses a path that cannot be written, or that the program may need. Changes nothing on disk.
  OutputFile(std::string path, const Words& program);

  const std::string& path() const { return path_; }
  bool is_stream() const { return stream_.is_open(); }
  bool is_same_as(const OutputFile& other) const;
  bool holds_earlier_output() const;

  // What the file held stays if this fails.
  void write(const std::function<void(const Sink&)>& produce) const;

 private:
  void join_inherited_stream();
  [[noreturn]] void refuse(const std::string& reason) const;

  std::string path_;
  Descriptor stream_;  // open unless this is a file to replace
};

}  // namespace gpuvm::cli

#pragma once

#include <optional>

#include "cli/line_filter.h"
#include "cli/saved_file.h"

namespace gpuvm::cli {

// A file that --check names. Every run finds it as it was before the first, since it may be an input too.
// In the end it is as if the program had run once, plain.
class CheckedFile {
 public:
  // Saves the file, and changes nothing.
  explicit CheckedFile(std::string path);
  CheckedFile(const CheckedFile&) = delete;
  ~CheckedFile();  // unless finish() has worked, puts back what was there before

  const std::string& path() const { return path_; }

  // Before each run: rewind() for all files, since two may be one, and then watch().
  void rewind() const { before_.restore(); }
  void watch();

  // After the first run, which the others are compared with.
  void keep_result();
  bool first_run_wrote() const { return first_.has_value(); }

  // After each later run. Empty if it did with the file what the first did.
  std::string difference(const char* which_run, const LineFilter& filter, uint64_t& ignored_lines) const;

  // Leaves the first run's result. If that run failed or wrote none, an earlier file comes back instead.
  void finish(bool first_run_succeeded);

 private:
  // It has a name, so that the user's data outlives a tool that is killed.
  struct Backup {
    Descriptor create(const std::filesystem::path& original);
    ~Backup();
    std::string path;
  };

  bool was_written() const;

  std::string path_;
  Backup backup_;
  SavedFile before_;
  std::optional<SavedFile> first_;  // none if the first run did not write the file
  std::vector<int64_t> stamp_;      // changes with any write since watch()
  bool is_finished_ = false;
};

}  // namespace gpuvm::cli

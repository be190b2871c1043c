#include "cli/checked_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "cli/difference.h"
#include "cli/messages.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// Of the name and of what it points to, since a program may make either anew.
std::vector<int64_t> stamp_of(const std::string& path) {
  std::vector<int64_t> stamp;
  for (const int flags : {0, AT_SYMLINK_NOFOLLOW})
    if (struct stat file; fstatat(AT_FDCWD, path.c_str(), &file, flags) == 0)
      stamp.insert(stamp.end(), {static_cast<int64_t>(file.st_ino), file.st_ctim.tv_sec, file.st_ctim.tv_nsec});
  return stamp;
}

// File times advance in ticks, so a write just after the last change would not show in them.
void wait_for_next_tick(const std::string& path) {
  using namespace std::chrono;
  struct stat file;
  if (stat(path.c_str(), &file) != 0) return;
  const nanoseconds tick = file.st_ctim.tv_nsec ? 20ms : 2000ms;  // some file systems keep only seconds
  const nanoseconds changed = seconds(file.st_ctim.tv_sec) + nanoseconds(file.st_ctim.tv_nsec);
  const nanoseconds age = system_clock::now().time_since_epoch() - changed;
  std::this_thread::sleep_for(std::min(tick, tick - age));
}

bool looks_binary(const Descriptor& file) { return file.read_at(0).find('\0') != std::string::npos; }

}  // namespace

// Not beside the file: the program may list or clear its folder.
Descriptor CheckedFile::Backup::create(const fs::path& original) {
  if (!open_regular_file(original).is_open()) return Descriptor();
  const std::string suffix = "-" + original.filename().string().substr(0, 200);
  std::string name = fs::temp_directory_path() / ("gpuvm-XXXXXX" + suffix);
  Descriptor file(
      checked(mkostemps(name.data(), static_cast<int>(suffix.size()), O_CLOEXEC), "make a temporary file"));
  path = name;
  return file;
}

CheckedFile::Backup::~Backup() {
  if (!path.empty()) unlink(path.c_str());
}

CheckedFile::CheckedFile(std::string path) : path_(std::move(path)), before_(path_, backup_.create(path_)) {
  if (before_.exists() && !settings.quiet)
    tell("a copy of " + path_ + " is in " + backup_.path + " until the end");
}

CheckedFile::~CheckedFile() {
  try {
    if (!is_finished_) finish(false);
  } catch (const std::exception& error) {
    tell(error.what());
    if (before_.exists()) tell("what " + path_ + " held before is in " + std::exchange(backup_.path, ""));
  }
}

void CheckedFile::watch() {
  wait_for_next_tick(path_);
  stamp_ = stamp_of(path_);
}

bool CheckedFile::was_written() const {
  const Descriptor file = open_regular_file(path_);
  // Writing through a mapping changes no time on some file systems.
  return file.is_open() &&
         (!before_.exists() || stamp_of(path_) != stamp_ || first_different_byte(before_.bytes(), file));
}

void CheckedFile::keep_result() {
  if (was_written()) first_.emplace(path_, nameless_file());
}

std::string CheckedFile::difference(const char* which_run, const LineFilter& filter,
                                    uint64_t& ignored_lines) const {
  if (was_written() != first_.has_value())
    return fmt::format("{} was {} {}", path_, first_ ? "not written" : "written only", which_run);
  if (!first_) return {};
  const Descriptor file = open_regular_file(path_);
  const std::optional<uint64_t> byte = first_different_byte(first_->bytes(), file);
  if (!byte) return {};
  // A pattern could match binary data by chance.
  if (looks_binary(first_->bytes()) || looks_binary(file))
    return fmt::format("{} differs from byte {} on", path_, *byte);
  const std::optional<uint64_t> line = first_different_line(first_->bytes(), file, filter, ignored_lines);
  return line ? fmt::format("{} differs from line {} on", path_, *line) : "";
}

void CheckedFile::finish(bool first_run_succeeded) {
  // A new file stays even after a failure: the program may have used up its input to make it.
  const bool keeps_result = first_ && (first_run_succeeded || !before_.exists());
  if (keeps_result)
    first_->restore();
  else if (before_.exists())
    before_.restore();
  is_finished_ = true;
}

}  // namespace gpuvm::cli

#include "cli/saved_file.h"

#include <fcntl.h>

#include "cli/difference.h"
#include "cli/messages.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// Into an empty file, with holes for blocks of zeros. False, with errno set, if that fails.
bool copy_bytes(const Descriptor& from, const Descriptor& to) {
  for (off_t offset = 0;;) {
    const std::string block = from.read_at(offset);
    if (block.empty()) return ftruncate(to.number(), offset) == 0;
    const bool is_hole = block.find_first_not_of('\0') == block.npos;
    if (!is_hole && (lseek(to.number(), offset, SEEK_SET) < 0 || !to.write_all(block))) return false;
    offset += std::ssize(block);
  }
}

// A program may point a link to a folder, such as latest/, elsewhere. The files there are not the saved one.
fs::path with_real_folder(const fs::path& path) {
  return fs::weakly_canonical(fs::absolute(path).parent_path()) / path.filename();
}

// Never a folder, and never what a link points to.
void remove_file_or_link(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (fs::is_regular_file(status) || fs::is_symlink(status)) fs::remove(path);
}

// The program may have removed the folder too.
void make_room_for(const fs::path& path) {
  remove_file_or_link(path);
  fs::create_directories(path.parent_path());
}

}  // namespace

Descriptor open_regular_file(const fs::path& path) {
  const auto refusal = [&](const std::string& reason) {
    return Failure(bad_usage, "cannot check " + path.string() + ": " + reason);
  };
  struct stat status;
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return Descriptor();
    throw refusal(strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) throw refusal("it is a folder; give --check for each file in it");
  if (!S_ISREG(status.st_mode)) throw refusal("it is not a regular file");
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) throw refusal(strerror(errno));
  return file;
}

SavedFile::SavedFile(const fs::path& path, Descriptor copy) : copy_(std::move(copy)) {
  const Descriptor file = open_regular_file(path);  // refuses a loop of links, too
  target_ = with_real_folder(path);
  while (fs::is_symlink(target_)) {
    links_.push_back({target_, fs::read_symlink(target_)});
    target_ = with_real_folder(target_.parent_path() / links_.back().text);
  }
  if (file.is_open() && (fstat(file.number(), &status_) != 0 || !copy_bytes(file, copy_))) {
    const std::string reason = strerror(errno);
    throw Failure(tool_failed, "cannot keep a copy of " + path.string() + " in " +
                                   fs::temp_directory_path().string() + " (TMPDIR): " + reason);
  }
}

void SavedFile::restore() const {
  for (const auto& [path, text] : links_) {
    if (fs::is_symlink(path) && fs::read_symlink(path) == text) continue;
    make_room_for(path);
    fs::create_symlink(text, path);
  }
  if (!exists()) return remove_file_or_link(target_);
  if (!fs::is_regular_file(fs::symlink_status(target_)) ||
      first_different_byte(copy_, open_regular_file(target_)))
    rewrite();
  // These fail for a file of another user's, whose bytes matter more.
  struct stat now;
  if (stat(target_.c_str(), &now) != 0) return;
  if (now.st_uid != status_.st_uid || now.st_gid != status_.st_gid)
    std::ignore = chown(target_.c_str(), status_.st_uid, status_.st_gid);
  if (now.st_mode != status_.st_mode) chmod(target_.c_str(), status_.st_mode & 07777);
  const timespec times[] = {{0, UTIME_OMIT}, status_.st_mtim};
  if (now.st_mtim.tv_sec != times[1].tv_sec || now.st_mtim.tv_nsec != times[1].tv_nsec)
    utimensat(AT_FDCWD, target_.c_str(), times, 0);
}

void SavedFile::rewrite() const {
  // The same file is rewritten in place, for its hard links and open descriptors. Another may have names of
  // its own, which must keep their bytes.
  Descriptor file;
  struct stat now;
  if (lstat(target_.c_str(), &now) == 0 && S_ISREG(now.st_mode) && now.st_dev == status_.st_dev &&
      now.st_ino == status_.st_ino)
    file = Descriptor(open(target_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (!file.is_open()) {
    make_room_for(target_);
    file = Descriptor(open(target_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  if (!file.is_open() || !copy_bytes(copy_, file)) {
    const std::string reason = strerror(errno);
    throw Failure(tool_failed, "cannot put " + target_.string() + " back: " + reason);
  }
}

}  // namespace gpuvm::cli

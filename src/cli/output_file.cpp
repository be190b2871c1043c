#include "cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/inherited.h"
#include "cli/messages.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// Unlike fs::equivalent, this also knows pipes and sockets.
bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first, second;
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// As FILE, --input=FILE or -iFILE.
bool names_file(const std::string& word, const std::string& path) {
  return is_same_file(word, path) || is_same_file(word.substr(word.find('=') + 1), path) ||
         (word.size() > 2 && word[0] == '-' && is_same_file(word.substr(2), path));
}

bool is_replaceable(const std::string& path) {
  struct stat file;
  if (stat(path.c_str(), &file) != 0) return true;
  return S_ISREG(file.st_mode) && (file.st_size == 0 || is_report_or_trace(path));
}

// False, with errno set, if some bytes could not be written.
bool fill_file(const Descriptor& file, const std::function<void(const Sink&)>& produce) {
  std::string pending;
  int error = 0;
  const auto flush = [&] {
    if (!error && !file.write_all(pending)) error = errno;
    pending.clear();
  };
  produce([&](std::string_view bytes) {
    if (pending.append(bytes).size() > 65536) flush();
  });
  flush();
  errno = error;
  return !error;
}

mode_t permissions_for(const std::string& path) {
  if (struct stat file; stat(path.c_str(), &file) == 0) return file.st_mode & 0777;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

OutputFile::OutputFile(std::string path, const Words& program) : path_(std::move(path)) {
  std::error_code unknown;
  const fs::file_status given = fs::status(path_, unknown);
  if (!fs::is_character_file(given)) {
    if (is_same_file(search_path(program[0]), path_)) refuse("it is the program");
    for (size_t index = 1; index < program.size() && fs::is_regular_file(given); ++index)
      if (names_file(program[index], path_)) refuse("it is among the program's arguments");
    join_inherited_stream();
    if (stream_.is_open()) return;
  }
  if ((fs::is_regular_file(given) || fs::is_block_file(given)) && !is_replaceable(path_))
    refuse("it exists, and is not a report or trace of gpuvm's");
  stream_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666));
  if (!stream_.is_open()) refuse(strerror(errno));
  // A pipe or a device stays open. A file is opened again, since the program may clear its folder.
  if (!fs::is_regular_file(path_)) return;
  stream_ = Descriptor();
  path_ = fs::canonical(path_);
  if (!fs::exists(given)) unlink(path_.c_str());
}

// What the program writes there, as to /dev/stdout, comes first and stays.
void OutputFile::join_inherited_stream() {
  for (const int number : inherited_descriptors()) {
    if (!is_same_file("/proc/self/fd/" + std::to_string(number), path_)) continue;
    if ((fcntl(number, F_GETFL) & O_ACCMODE) == O_RDONLY) refuse("it is an input of the program's");
    stream_ = Descriptor(checked(fcntl(number, F_DUPFD_CLOEXEC, 0), "keep the output open"));
  }
}

void OutputFile::refuse(const std::string& reason) const {
  throw Failure(bad_usage, "cannot write " + path_ + ": " + reason);
}

bool OutputFile::is_same_as(const OutputFile& other) const {
  return path_ == other.path_ || is_same_file(path_, other.path_);
}

bool OutputFile::holds_earlier_output() const { return !stream_.is_open() && is_report_or_trace(path_); }

void OutputFile::write(const std::function<void(const Sink&)>& produce) const {
  const auto failure = [&](const std::string& reason) {
    return Failure(tool_failed, "cannot write " + path_ + ": " + reason);
  };
  if (stream_.is_open()) {
    lseek(stream_.number(), 0, SEEK_END);
    if (!fill_file(stream_, produce)) throw failure(strerror(errno));
    return;
  }
  std::string draft = fs::path(path_).replace_filename("gpuvm-XXXXXX");
  Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.is_open()) {
    fchmod(file.number(), permissions_for(path_));
    const bool filled = fill_file(file, produce);
    const int error = errno;
    if (filled && !is_replaceable(path_))
      throw failure("the program has written it; see " + draft + " instead");
    if (filled && rename(draft.c_str(), path_.c_str()) == 0) return;
    unlink(draft.c_str());
    if (!filled) throw failure(strerror(error));
  } else if (errno == ENOSPC || errno == EDQUOT) {
    throw failure(strerror(errno));
  }
  // A file in a read-only folder, or one mounted into a container, can only be rewritten in place.
  if (!is_replaceable(path_)) throw failure("the program has written it");
  file = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.is_open() || !fill_file(file, produce)) throw failure(strerror(errno));
}

}  // namespace gpuvm::cli

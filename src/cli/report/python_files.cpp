#include "cli/report/python_files.h"

#include <filesystem>
#include <map>
#include <regex>

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

bool matches(const std::string& text, const std::regex& pattern) { return std::regex_search(text, pattern); }

// Such as one that `pip install --target` has filled.
bool holds_packages(const fs::path& folder) {
  static std::map<fs::path, bool> known;
  if (const auto found = known.find(folder); found != known.end()) return found->second;
  bool& holds = known[folder];
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error))
    holds |= file->path().extension() == ".dist-info";
  return holds;
}

// A script beside such packages is still the user's.
bool is_in_package(const std::string& path) {
  static const std::regex usual("/(site|dist)-packages/");
  if (matches(path, usual)) return true;
  for (fs::path folder = fs::path(path).parent_path(); folder.is_absolute() && folder.has_relative_path();) {
    std::error_code error;
    const bool is_package = fs::exists(folder / "__init__.py", error) || folder.extension() == ".libs";
    folder = folder.parent_path();
    if (is_package && holds_packages(folder)) return true;
  }
  return false;
}

bool is_pythons_own(const std::string& path) {
  static const std::regex pattern(
      R"(/lib(64)?/python3\.\d+t?/|/python3\d+\.zip/|/lib(python3|ffi)[^/]*$|^<frozen )");
  return matches(path, pattern);
}

// What pip makes for a package's command.
bool is_launcher(const fs::path& path) {
  std::error_code error;
  return !path.has_extension() && path.parent_path().filename() == "bin" &&
         fs::exists(path.parent_path() / "python3", error);
}

PythonFile find_rank(const std::string& path) {
  // The last is how a function reaches joblib's workers.
  static const std::regex typed("^<(stdin|i?python-input|input|console|dynamic-code)");
  static const std::regex array_library(
      "/(numpy|pyopencl|torch|cupy|cupy_backends|numba|numba_cuda|pycuda|jax|jaxlib|cv2|cuda|pytools)/");
  if (is_in_package(path))
    return matches(path, array_library) ? PythonFile::array_library : PythonFile::package;
  if (path.empty() || is_pythons_own(path) || is_launcher(path)) return PythonFile::pythons_own;
  if (path == "<string>") return PythonFile::generated;  // or given to `python -c`
  return !path.starts_with('<') || matches(path, typed) ? PythonFile::users : PythonFile::array_library;
}

}  // namespace

PythonFile rank_of_python_file(const std::string& path) {
  static std::map<std::string, PythonFile> known;
  const auto found = known.find(path);
  return found != known.end() ? found->second : known[path] = find_rank(path);
}

bool is_in_python_library(const std::string& path) { return is_in_package(path) || is_pythons_own(path); }

}  // namespace gpuvm::cli

#include "cli/report/notebooks.h"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "cli/json.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// MurmurHash2, with ipykernel's seed.
uint32_t hash_of_cell(std::string_view text) {
  constexpr uint32_t seed = 0xc70f'6907, factor = 0x5bd1'e995;
  uint32_t hash = seed ^ static_cast<uint32_t>(text.size());
  for (uint32_t word = 0; !text.empty(); word = 0) {
    const size_t size = text.copy(reinterpret_cast<char*>(&word), sizeof word);
    text.remove_prefix(size);
    const uint32_t product = word * factor;
    hash = size == sizeof word ? hash * factor ^ (product ^ product >> 24) * factor : (hash ^ word) * factor;
  }
  hash = (hash ^ hash >> 13) * factor;
  return hash ^ hash >> 15;
}

}  // namespace

void CellNames::read_notebook(const std::string& path) {
  std::error_code error;
  if (!path.ends_with(".ipynb") || !fs::is_regular_file(path, error)) return;
  try {
    const Json notebook = Json::parse(std::ifstream(path));
    int number = 0;
    for (const Json& cell : notebook.at("cells")) {
      if (cell.at("cell_type") != "code") continue;
      std::string text;
      for (const Json& line : cell.at("source")) text += line.get<std::string>();  // one string, or a list
      by_hash_.try_emplace(
          std::to_string(hash_of_cell(text)),
          fmt::format("{}, code cell {}", fs::absolute(path, error).lexically_normal().string(), ++number));
    }
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): its cells keep their paths
  }
}

void CellNames::read_notebooks() {
  for (const std::string& word : command_) read_notebook(word);
  std::error_code error;
  for (fs::directory_iterator file(".", error); !error && file != fs::directory_iterator();
       file.increment(error))
    read_notebook(file->path());
}

std::string CellNames::name_of(const std::string& path) {
  if (const auto given = given_.find(path); given != given_.end()) return given->second;
  if (!fs::path(path).parent_path().filename().string().starts_with("ipykernel_")) return path;
  if (!std::exchange(has_read_, true)) read_notebooks();
  const auto found = by_hash_.find(fs::path(path).stem());
  return found == by_hash_.end() ? path : found->second;
}

}  // namespace gpuvm::cli

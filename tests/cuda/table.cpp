// gpuvm's table of the driver's functions, against the toolkit that is installed.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace {

using Names = std::set<std::string>;

const std::map<std::string, std::string>& signatures() {
  static const std::map<std::string, std::string> rows{
#include "hooks/cuda/functions.inc"
  };
  return rows;
}

// gpuvm leaves them alone although they take untyped memory: none touches an array under the context's lock.
constexpr std::string_view reviewed[] = {"cuDeviceGetGraphMemAttribute", "cuDeviceGetNvSciSyncAttributes",
                                         "cuGetExportTable"};

std::string installed_header() {
  const char* home = getenv("CUDA_HOME");
  for (const std::string folder : {home ? home : "/usr/local/cuda", "/usr"})
    if (const std::ifstream file(folder + "/include/cuda.h"); file)
      return (std::ostringstream() << file.rdbuf()).str();
  return "";
}

std::string word_at(const std::string& text, size_t place) {
  const auto begin = text.begin() + static_cast<ptrdiff_t>(std::min(place, text.size()));
  return {begin,
          std::find_if(begin, text.end(), [](char letter) { return !isalnum(letter) && letter != '_'; })};
}

// The parameters of each export that the header declares, under the version that its macros then give it.
std::map<std::string, std::string> declarations(const std::string& header) {
  std::map<std::string, std::string> found, versions;
  std::istringstream lines(header);
  for (std::string line; std::getline(lines, line);) {
    std::string first, second, third;
    std::istringstream(line) >> first >> second >> third;
    if (first == "#define" && second.starts_with("cu")) versions[second] = word_at(third, third.find("cu"));
    if (first == "#undef") versions.erase(second);
    const std::string_view marker = "CUresult CUDAAPI ";
    if (line.find(marker) == line.npos || first.starts_with('*')) continue;
    for (std::string more; line.find(')') == line.npos && std::getline(lines, more);) line += more;
    std::string name = word_at(line, line.find("cu", line.find(marker) + marker.size()));
    if (versions.contains(name)) name = versions[name];
    if (name.ends_with("_ptds") || name.ends_with("_ptsz")) name.resize(name.rfind('_'));
    std::erase(line, ' ');
    found[name] = line.substr(line.find('('));
  }
  return found;
}

bool may_take_host_data(const std::string& parameters) {
  return std::ranges::any_of(std::array{"void*", "MEMCPY", "NODE_PARAMS", "Callback", "CUhostFn"},
                             [&](const char* sign) { return parameters.find(sign) != parameters.npos; });
}

// Those that gpuvm does not know, or leaves alone with no review.
Names overlooked_in(const std::string& header) {
  Names names;
  for (const auto& [name, parameters] : declarations(header)) {
    const auto row = signatures().find(name);
    if (row == signatures().end() ||
        (row->second == "=" && may_take_host_data(parameters) && std::ranges::count(reviewed, name) == 0))
      names.insert(name);
  }
  return names;
}

}  // namespace

TEST(table, has_each_function_of_the_installed_header) {
  const std::string header = installed_header();
  if (header.empty()) GTEST_SKIP() << "there is no cuda.h";
  EXPECT_GT(declarations(header).size(), 300);
  EXPECT_EQ(overlooked_in(header), Names{}) << "scripts/cuda_table.py adds rows";
}

TEST(table, would_be_found_to_lack_the_news_of_a_later_header) {
  EXPECT_EQ(overlooked_in("#define cuMemcpyHtoD __CUDA_API_PTDS(cuMemcpyHtoD_v9)\n"
                          "CUresult CUDAAPI cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes);\n"
                          "CUresult CUDAAPI cuInit(unsigned flags);\n"
                          "__CUDA_DEPRECATED CUresult CUDAAPI cuNovelty(void);\n"
                          "CUresult CUDAAPI cuDeviceGetCount(int *count,\n  void *data);\n"),
            (Names{"cuDeviceGetCount", "cuMemcpyHtoD_v9", "cuNovelty"}));
}

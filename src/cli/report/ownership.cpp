#include "cli/report/ownership.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <initializer_list>

#include "cli/report/python_files.h"

namespace gpuvm::cli {
namespace {

using Names = std::initializer_list<std::string_view>;

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

bool starts_with_any(std::string_view text, Names prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool belongs_to_system(const std::string& path) {
  return starts_with_any(path, {"/lib/", "/lib64/"}) ||
         (path.starts_with("/usr/") && !starts_with_any(path, {"/usr/local/", "/usr/src/"}));
}

// By name, since wheels and conda put them anywhere. A wheel may add a hash: libcudart-9335f6a2.so.12.
bool is_cuda_library(const std::string& module) {
  return starts_with_any(file_name(module), {"libcuda.so", "libcudart", "libcublas", "libcudnn", "libcufft",
                                             "libcufile", "libcurand", "libcusolver", "libcusparse",
                                             "libcutensor", "libnccl", "libnpp", "libnvblas", "libnvjpeg"});
}

// The same libraries, linked statically. They have no lines, and the runtime's inner names are scrambled.
bool is_cuda_function(const Location& location) {
  const std::string_view name = location.function;
  if (location.line) return false;
  if (starts_with_any(name, {"libcudart_static_", "__cudart", "cudart::"})) return true;
  // Entry points have C names, such as cudaMemcpy. A program's own cudaCopy(void*) has not.
  const size_t capital = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (capital == name.npos || !isupper(static_cast<unsigned char>(name[capital])) ||
      name.find('(') != name.npos)
    return false;
  const Names families{"cuda", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"};
  return std::ranges::find(families, name.substr(0, capital)) != families.end();
}

bool is_cuda(const Location& location) {
  return is_cuda_library(location.module) || is_cuda_function(location);
}

// A template's name follows its return type: "void thrust::copy<int*>(int*)".
bool is_in_namespace(std::string_view function, Names namespaces) {
  function = function.substr(0, function.find_first_of("<("));
  return starts_with_any(function.substr(function.rfind(' ') + 1), namespaces);
}

// Such headers are often copied into a project, and without debug information only their names tell.
bool is_binding(const Location& location) {
  const Names folders{"/include/cccl/", "/include/cub/", "/include/cuda/std/", "/thrust/detail/",
                      "/thrust/system/"};
  return starts_with_any(file_name(location.file),
                         {"opencl.hpp", "cl2.hpp", "cl.hpp", "gpuvm.hpp", "cuda_runtime.h", "cublas_v2.h"}) ||
         std::ranges::any_of(folders, [&](auto folder) { return location.file.find(folder) != folder.npos; }) ||
         is_in_namespace(location.function,
                         {"gpuvm::", "cl::", "boost::compute::", "thrust::", "cub::", "cuda::std::"});
}

}  // namespace

std::vector<Location> from_entry_point(std::vector<Location> stack) {
  // A wheel may add a hash: libOpenCL-4f2ed7c0.so.1.
  const auto in_loader = [](const Location& at) {
    return starts_with_any(file_name(at.module), {"libOpenCL.so", "libOpenCL-"});
  };
  stack.erase(stack.begin(), std::ranges::find_if_not(stack, in_loader));
  // All that an entry point calls is CUDA's, named or not: the functions that CUDA calls back may not copy. The
  // search stops at the program's first line.
  const auto first_line =
      std::ranges::find_if(stack, [](const Location& at) { return at.line && !belongs_to_system(at.module); });
  const auto entry = std::find_if(std::make_reverse_iterator(first_line), stack.rend(), is_cuda);
  if (entry != stack.rend()) stack.erase(stack.begin(), std::prev(entry.base()));
  return stack;
}

bool is_users(const Location& location) {
  if (location.is_python) return rank_of_python_file(location.file) == PythonFile::users;
  return !belongs_to_system(location.module) && !belongs_to_system(location.file) && !is_binding(location) &&
         !is_in_python_library(location.module) && !is_cuda(location);
}

bool may_be_users(const std::string& module) {
  return !belongs_to_system(module) && !is_cuda_library(module) && !is_in_python_library(module);
}

Location user_location(const std::vector<Location>& stack) {
  if (const auto python = std::ranges::find_if(stack, &Location::is_python); python != stack.end())
    return *std::ranges::min_element(
        python, stack.end(), {}, [](const Location& location) { return rank_of_python_file(location.file); });
  const auto caller = std::ranges::find_if_not(stack, is_cuda);
  if (caller == stack.end()) return stack.empty() ? Location() : stack.back();
  if (const auto own = std::find_if(caller, stack.end(), is_users); own != stack.end()) return *own;
  // A stripped library has names only for the functions that it exports.
  const auto named = std::find_if(caller, stack.end(), [&](const Location& location) {
    return !location.function.empty() && location.module == caller->module;
  });
  return named != stack.end() ? *named : *caller;
}

}  // namespace gpuvm::cli

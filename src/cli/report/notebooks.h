// Jupyter's kernel compiles each cell under a path that holds only a hash of the cell's text.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpuvm::cli {

// What to call a script in the place of its path.
using ScriptNames = std::map<std::string, std::string>;

class CellNames {
 public:
  // A cell that has no given name is looked for in the notebooks that the command names, and then in those of
  // the current folder.
  CellNames(const ScriptNames& given, const std::vector<std::string>& command)
      : given_(given), command_(command) {}

  // Such as "blur.ipynb, code cell 3". Any other path stays as it is.
  std::string name_of(const std::string& path);

 private:
  void read_notebooks();
  void read_notebook(const std::string& path);

  const ScriptNames& given_;
  const std::vector<std::string>& command_;
  bool has_read_ = false;
  std::map<std::string, std::string> by_hash_;
};

}  // namespace gpuvm::cli

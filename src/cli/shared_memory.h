#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <memory>

#include "cli/descriptor.h"
#include "cli/messages.h"
#include "os/pages.h"

namespace gpuvm::cli {

// A zeroed Layout, marked with its format, that programs map by its path. It lives in memory only, so a
// killed tool leaves no file. Programs can write anything into it.
template <class Layout>
class SharedMemory {
 public:
  SharedMemory() : file_(checked(memfd_create("gpuvm", MFD_CLOEXEC | MFD_ALLOW_SEALING), purpose)) {
    checked(ftruncate(file_.number(), sizeof(Layout)), purpose);
    // Reading a file that a program had cut short would kill the tool.
    checked(fcntl(file_.number(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), purpose);
    layout_.reset(static_cast<Layout*>(os::map_file(path().c_str(), sizeof(Layout))));
    if (!layout_) throw Failure(tool_failed, "cannot map " + path());
    layout_->format = Layout::current_format;
  }

  std::string path() const { return file_.shared_path(); }
  Layout& operator*() const { return *layout_; }
  Layout* operator->() const { return layout_.get(); }

 private:
  static constexpr const char* purpose = "make memory to share with the program";
  struct Unmap {
    void operator()(Layout* layout) const { munmap(layout, sizeof(Layout)); }
  };

  Descriptor file_;
  std::unique_ptr<Layout, Unmap> layout_;
};

}  // namespace gpuvm::cli

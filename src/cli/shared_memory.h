#pragma once

#include "cli/descriptor.h"

namespace gpuvm::cli {

// Zeroed bytes that programs map by their name. They live in memory only, so a killed tool leaves no file.
class SharedBytes {
 public:
  explicit SharedBytes(size_t size);
  SharedBytes(const SharedBytes&) = delete;
  ~SharedBytes();

  const std::string& name() const { return name_; }

 protected:
  void* data() const { return data_; }

 private:
  Descriptor file_;
  std::string name_;
  void* data_ = nullptr;
  size_t size_;
};

// A Layout, marked with its format. Programs can write anything into it.
template <class Layout>
class SharedMemory : public SharedBytes {
 public:
  SharedMemory() : SharedBytes(sizeof(Layout)) { (*this)->format = Layout::current_format; }

  Layout& operator*() const { return *operator->(); }
  Layout* operator->() const { return static_cast<Layout*>(data()); }
};

}  // namespace gpuvm::cli

// gpuvm for C++20: RAII over the C API, typed arrays, and errors as exceptions. See docs/cpp.md.
// Include <CL/cl.h> first to get gpuvm::launch for OpenCL kernels.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>
#include <new>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "gpuvm.h"

namespace gpuvm {

class Error : public std::runtime_error {
 public:
  explicit Error(int code, const std::string& cause = gpuvm_error_detail())
      : std::runtime_error(std::string("gpuvm: ") + gpuvm_strerror(code) + ": " + cause), code_(code) {}

  int code() const noexcept { return code_; }  // a GPUVM_E* value

 private:
  int code_;
};

// Throws if a function of the C API failed, and otherwise returns its result.
inline int check(int result) { return result < 0 ? throw Error(result) : result; }

// Owns any number of events, and is done when all are.
class Event {
 public:
  Event() = default;
  explicit Event(gpuvm_event owned) { parts_.emplace_back(owned, gpuvm_event_release); }

  bool done() const {
    return std::ranges::all_of(parts_, [](const auto& part) { return check(gpuvm_event_query(part.get())); });
  }
  void wait() const {
    for (const auto& part : parts_) check(gpuvm_event_wait(part.get()));
  }

  Event& operator+=(Event other) {
    for (auto& part : other.parts_) parts_.push_back(std::move(part));
    return *this;
  }
  friend Event operator+(Event left, const Event& right) { return left += right; }

 private:
  friend struct Queue;
  std::vector<std::shared_ptr<gpuvm_event_handle>> parts_;
};

// Refers to a cl_command_queue or a CUDA stream, which the caller still owns.
struct Queue {
  void* handle = nullptr;
  unsigned device = 0;

  Event record() const {
    gpuvm_event event = nullptr;
    check(gpuvm_event_record(device, handle, &event));
    return Event(event);
  }
  void wait_for(const Event& event) const {
    for (const auto& part : event.parts_) check(gpuvm_queue_wait(device, handle, part.get()));
  }
};

// Calls gpuvm_init. A process has only one.
class Runtime {
 public:
  // With a command queue for each device.
  static Runtime opencl(std::vector<void*> queues, int flags = 0) {
    return {std::move(queues), GPUVM_OPENCL | flags};
  }
  static Runtime cuda(unsigned devices = 1, int flags = 0) {
    return {std::vector<void*>(devices), GPUVM_CUDA | flags};
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  // The queue given to opencl(), or CUDA's legacy default stream.
  Queue queue(unsigned device = 0) const { return {queues_.at(device), device}; }

  // A GPUVM_STAT_* figure that counts bytes or events.
  unsigned long long count(int parameter) const {
    if (parameter != GPUVM_STAT_PAGEFAULTS && parameter < GPUVM_STAT_UPLOAD_BYTES)
      throw Error(GPUVM_EARG, "that statistic is not a count");
    unsigned long long value = 0;
    check(gpuvm_stat(parameter, &value));
    return value;
  }

 private:
  Runtime(std::vector<void*> queues, int flags) : queues_(std::move(queues)) {
    check(gpuvm_init(static_cast<unsigned>(queues_.size()), queues_.data(), flags));
  }

  std::vector<void*> queues_;
};

// Allocates with gpuvm_alloc, so a container shares no page with other data.
template <class T>
struct Allocator {
  static_assert(alignof(T) <= GPUVM_PAGE_SIZE);
  using value_type = T;

  Allocator() = default;
  template <class Other>
  Allocator(const Allocator<Other>&) noexcept {}

  T* allocate(size_t count) {
    if (count > SIZE_MAX / sizeof(T)) throw std::bad_array_new_length();
    void* memory = gpuvm_alloc(std::max<size_t>(count * sizeof(T), 1));
    return memory ? static_cast<T*>(memory) : throw std::bad_alloc();
  }
  void deallocate(T* memory, size_t) noexcept { gpuvm_free(memory); }

  friend bool operator==(Allocator, Allocator) noexcept { return true; }
};

template <class T>
using Vector = std::vector<T, Allocator<T>>;

// Specialise this to customise copy_to_host. For an element type T, define
//   static Event copy_async(const Link<T>&);
//   static void post_copy(std::span<T> copy, const T* home) noexcept;  // optional: see gpuvm_set_post_copy
// For a type T that holds arrays, define
//   static Event copy_async(const T&);
template <class T>
struct CopyToHost {
  static Event copy_async(const auto& link) { return link.fetch_async(); }
};

// Links the caller's elements, which must outlive it. The destructor syncs them to the host.
template <class T>
class Link {
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");

 public:
  using element_type = T;

  // To buffers from gpuvm's cache, on every device.
  explicit Link(std::span<T> elements)
      : Link(elements, GPUVM_ALL_DEVICES, nullptr, GPUVM_ON_HOST | GPUVM_MANAGED) {}

  // To the caller's buffer on one device.
  Link(std::span<T> elements, unsigned device, void* buffer, int flags = GPUVM_ON_HOST)
      : size_(elements.size()), data_(nullptr, {device}) {
    using Plain = std::remove_const_t<T>;
    void* const address = const_cast<Plain*>(elements.data());
    check(gpuvm_link(address, elements.size_bytes(), device, buffer, flags));
    data_.reset(address);
    if constexpr (requires { &CopyToHost<Plain>::post_copy; }) {
      const auto hook = [](void* copy, const void* home, size_t bytes, void*) noexcept {
        CopyToHost<Plain>::post_copy({static_cast<Plain*>(copy), bytes / sizeof(T)},
                                     static_cast<const T*>(home));
      };
      check(gpuvm_set_post_copy(address, hook, nullptr));
    }
  }

  T* data() const noexcept { return static_cast<T*>(data_.get()); }
  size_t size() const noexcept { return data_ ? size_ : 0; }
  T* begin() const noexcept { return data(); }
  T* end() const noexcept { return data() + size(); }
  T& operator[](size_t index) const noexcept { return data()[index]; }

  Event fetch_async() const {
    gpuvm_event event = nullptr;
    check(gpuvm_fetch_async(data_.get(), size() * sizeof(T), &event));
    return Event(event);
  }

 protected:
  // Takes ownership of the memory, which must come from gpuvm_alloc.
  void own_memory() noexcept { data_.get_deleter().owns_memory = true; }

 private:
  struct Unlink {
    unsigned device;
    bool owns_memory = false;
    void operator()(void* address) const { owns_memory ? gpuvm_free(address) : gpuvm_unlink(address, device); }
  };

  size_t size_;
  std::unique_ptr<void, Unlink> data_;
};

template <std::ranges::borrowed_range Elements, class... Rest>
Link(Elements&&, Rest...) -> Link<std::remove_reference_t<std::ranges::range_reference_t<Elements&>>>;

// Owns zeroed elements that every device can use. The destructor copies nothing.
template <class T>
class Array : public Link<T> {
 public:
  explicit Array(size_t count) : Array({Allocator<T>().allocate(count), gpuvm_free}, count) {}

 private:
  Array(std::unique_ptr<T, int (*)(void*)> memory, size_t count) : Link<T>({memory.get(), count}) {
    this->own_memory();
    std::ignore = memory.release();
  }
};

// Starts the copy to the host through CopyToHost, and returns at once.
template <class Object>
Event copy_to_host(const Object& object) {
  if constexpr (requires { requires std::derived_from<Object, Link<typename Object::element_type>>; })
    return CopyToHost<std::remove_const_t<typename Object::element_type>>::copy_async(object);
  else
    return CopyToHost<Object>::copy_async(object);
}

// What a kernel does with an array.
template <class T>
struct Access {
  const void* array;
  int usage;
};

template <class T>
Access<const T> read(const Link<T>& link) {
  return {link.data(), GPUVM_READ_ONLY};
}
template <class T>
requires(!std::is_const_v<T>) Access<T> write(Link<T>& link) { return {link.data(), GPUVM_WRITE_ONLY}; }
template <class T>
requires(!std::is_const_v<T>) Access<T> update(Link<T>& link) { return {link.data(), GPUVM_READ_WRITE}; }

// Combines the usages of an array that is passed to a kernel more than once: read() plus write() is update().
template <class T, class... Arguments>
Access<T> joined(Access<T> access, const Arguments&... arguments) {
  const auto join = [&](const auto& other) {
    if constexpr (requires { Access(other); }) access.usage |= other.array == access.array ? other.usage : 0;
  };
  (join(arguments), ...);
  return access;
}

// While it lives, kernels in the queue may use the array.
template <class T>
class Use {
 public:
  Use(Queue queue, Access<T> access) : array_(nullptr, {queue}) {
    void* const array = const_cast<void*>(access.array);
    check(gpuvm_kernel_begin_on(array, queue.device, access.usage, queue.handle));
    array_.reset(array);
    buffer_ = gpuvm_xlate(array, queue.device);
  }

  void* buffer() const noexcept { return buffer_; }                 // OpenCL: the cl_mem
  T* pointer() const noexcept { return static_cast<T*>(buffer_); }  // CUDA: the device's address

  // Ends the use early. Unlike the destructor, throws on failure.
  void end() { check(array_.get_deleter()(array_.release())); }

 private:
  struct End {
    Queue queue;
    int operator()(void* array) const {
      return array ? gpuvm_kernel_end_on(array, queue.device, queue.handle) : 0;
    }
  };

  std::unique_ptr<void, End> array_;
  void* buffer_ = nullptr;
};

// Calls `enqueue` with each array's Use::pointer, inside those uses.
template <class... T, std::invocable<T*...> Enqueue>
void with(Queue queue, Enqueue enqueue, Access<T>... accesses) {
  std::tuple<Use<T>...> uses{Use<T>(queue, joined(accesses, accesses...))...};
  std::apply([&](Use<T>&... use) { enqueue(use.pointer()...), (use.end(), ...); }, uses);
}

#ifdef CL_VERSION_1_2

// A kernel's total work-items and its work-group size. A group size of 0 lets the driver choose.
struct Grid {
  Grid(size_t item_count, size_t group_size = 0) : items(item_count), group(group_size) {}
  size_t items, group;
};

// A __local argument.
struct Local {
  size_t bytes;
};

// Enqueues an OpenCL kernel. An argument is read(), write() or update() of an array, a Local, or a value.
template <class... Arguments>
void launch(Queue queue, cl_kernel kernel, Grid grid, const Arguments&... arguments) {
  const auto require = [](cl_int status, const std::string& what) {
    if (status != CL_SUCCESS) throw Error(GPUVM_EAPI, "OpenCL error " + std::to_string(status) + " in " + what);
  };
  cl_uint count = 0;
  require(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr), "the kernel");
  if (count != sizeof...(arguments))
    throw Error(GPUVM_EARG, "the kernel takes " + std::to_string(count) + " arguments");

  std::vector<Use<const void>> uses;
  cl_uint index = 0;
  [[maybe_unused]] const auto set = [&]<class Argument>(const Argument& argument) {
    cl_int status = CL_SUCCESS;
    if constexpr (requires { Access(argument); }) {
      const Access<const void> access{argument.array, argument.usage};
      void* const buffer = uses.emplace_back(queue, joined(access, arguments...)).buffer();
      status = clSetKernelArg(kernel, index, sizeof(cl_mem), &buffer);
    } else if constexpr (std::is_same_v<Argument, Local>) {
      status = clSetKernelArg(kernel, index, argument.bytes, nullptr);
    } else {
      static_assert(std::is_trivially_copyable_v<Argument>, "pass an array as read(), write() or update()");
      status = clSetKernelArg(kernel, index, sizeof argument, &argument);
    }
    if (status != CL_SUCCESS) require(status, "argument " + std::to_string(index));
    ++index;
  };
  (set(arguments), ...);
  require(clEnqueueNDRangeKernel(static_cast<cl_command_queue>(queue.handle), kernel, 1, nullptr, &grid.items,
                                 grid.group ? &grid.group : nullptr, 0, nullptr, nullptr),
          "the launch");
  for (auto& use : uses) use.end();
}

#endif

}  // namespace gpuvm

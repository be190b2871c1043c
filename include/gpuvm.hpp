// gpuvm for C++17 and later: RAII over the C API, typed arrays, and errors as exceptions. See docs/cpp.md.
// It includes no header of OpenCL. A file that calls gpuvm::launch includes one, before or after this.
#pragma once

#if !defined(__cplusplus) || __cplusplus < 201703L
#error "gpuvm.hpp needs C++17 or later (-std=c++17); gpuvm.h serves C and older C++"
#else

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>
#if __cplusplus >= 202002L
#include <ranges>
#include <span>
#endif

#include "gpuvm.h"

// What cl_command_queue and cl_kernel point to.
struct _cl_command_queue;  // NOLINT(readability-identifier-naming)
struct _cl_kernel;         // NOLINT(readability-identifier-naming)

namespace gpuvm {

namespace detail {

template <bool Condition>
using If = std::enable_if_t<Condition, int>;

template <class Void, template <class> class Expression, class T>
inline constexpr bool compiles = false;
template <template <class> class Expression, class T>
inline constexpr bool compiles<std::void_t<Expression<T> >, Expression, T> = true;

// Whether Expression<T> is valid.
template <template <class> class Expression, class T>
inline constexpr bool has = compiles<void, Expression, T>;

// The classes of opencl.hpp are known by their shape, since that header may come later or never.
template <class T>
// NOLINTNEXTLINE(readability-redundant-typename): C++17 needs it
using ClHandle = decltype(static_cast<typename T::cl_type>(std::declval<const T&>()()));
template <class T, class Handle>
using IfWraps = If<std::is_same_v<ClHandle<T>, Handle> >;

template <class Elements>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Elements&>()))>;

}  // namespace detail

#if __cplusplus >= 202002L
template <class T>
using Span = std::span<T>;
#else
// As much of std::span as Link and post_copy need.
template <class T>
class Span {
  // Through arrays, so that const may be added but a derived class does not pass for its base.
  template <class Other>
  using IfViewable = detail::If<std::is_convertible_v<Other (*)[], T (*)[]> >;

 public:
  Span() = default;
  Span(T* first, size_t count) noexcept : data_(first), size_(count) {}
  template <class Elements, IfViewable<detail::ElementOf<Elements> > = 0>
  Span(Elements& elements) : Span(std::data(elements), std::size(elements)) {}
  template <class Other, IfViewable<Other> = 0>
  Span(const Span<Other>& other) noexcept : Span(other.data(), other.size()) {}

  T* data() const noexcept { return data_; }
  size_t size() const noexcept { return size_; }
  size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  bool empty() const noexcept { return size_ == 0; }
  T* begin() const noexcept { return data_; }
  T* end() const noexcept { return data_ + size_; }
  T& operator[](size_t index) const noexcept { return data_[index]; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};
#endif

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
    return std::all_of(parts_.begin(), parts_.end(),
                       [](const auto& part) { return check(gpuvm_event_query(part.get())); });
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
  std::vector<std::shared_ptr<gpuvm_event_handle> > parts_;
};

// Refers to a cl_command_queue, a cl::CommandQueue or a CUDA stream, which the caller still owns.
struct Queue {
  Queue() = default;
  Queue(void* native, unsigned device_index = 0) : handle(native), device(device_index) {}
  template <class CommandQueue, detail::IfWraps<CommandQueue, _cl_command_queue*> = 0>
  Queue(const CommandQueue& queue, unsigned device_index = 0) : Queue(queue(), device_index) {}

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
  template <class CommandQueue, detail::IfWraps<CommandQueue, _cl_command_queue*> = 0>
  static Runtime opencl(const std::vector<CommandQueue>& queues, int flags = 0) {
    std::vector<void*> handles;
    handles.reserve(queues.size());
    for (const CommandQueue& each : queues) handles.push_back(each());
    return opencl(std::move(handles), flags);
  }
  template <class CommandQueue, detail::IfWraps<CommandQueue, _cl_command_queue*> = 0>
  static Runtime opencl(std::initializer_list<CommandQueue> queues, int flags = 0) {
    return opencl(std::vector<CommandQueue>(queues), flags);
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
  friend bool operator!=(Allocator, Allocator) noexcept { return false; }
};

template <class T>
using Vector = std::vector<T, Allocator<T> >;

// Specialise this to customise copy_to_host. For an element type T, define
//   static Event copy_async(const Link<T>&);
//   static void post_copy(Span<T> copy, const T* home) noexcept;  // optional: see gpuvm_set_post_copy
// For a type T that holds arrays, define
//   static Event copy_async(const T&);
template <class T>
struct CopyToHost {
  template <class Linked>
  static Event copy_async(const Linked& link) {
    return link.fetch_async();
  }
};

namespace detail {
template <class T>
using PostCopy = decltype(&CopyToHost<T>::post_copy);
}  // namespace detail

// Links the caller's elements, which must outlive it. The destructor syncs them to the host.
template <class T>
class Link {
  static_assert(std::is_trivially_copyable_v<T>, "elements travel as bytes");

 public:
  using element_type = T;

  // To buffers from gpuvm's cache, on every device.
  explicit Link(Span<T> elements) : Link(elements, GPUVM_ALL_DEVICES, nullptr, GPUVM_ON_HOST | GPUVM_MANAGED) {}

  // To the caller's buffer on one device.
  Link(Span<T> elements, unsigned device, void* buffer, int flags = GPUVM_ON_HOST)
      : size_(elements.size()), data_(nullptr, {device}) {
    using Plain = std::remove_const_t<T>;
    void* const address = const_cast<Plain*>(elements.data());
    check(gpuvm_link(address, elements.size_bytes(), device, buffer, flags));
    data_.reset(address);
    if constexpr (detail::has<detail::PostCopy, Plain>) {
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

// Neither takes a temporary container, whose elements would not outlive the link.
#if __cplusplus >= 202002L
template <std::ranges::borrowed_range Elements, class... Rest>
Link(Elements&&, Rest...) -> Link<std::remove_reference_t<std::ranges::range_reference_t<Elements&> > >;
#else
template <class Elements, class... Rest, detail::If<std::is_lvalue_reference_v<Elements> > = 0>
Link(Elements&&, Rest...) -> Link<detail::ElementOf<Elements> >;
#endif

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

namespace detail {
template <class T>
using LinkBase = If<std::is_convertible_v<const T*, const Link<typename T::element_type>*> >;
}  // namespace detail

// Starts the copy to the host through CopyToHost, and returns at once.
template <class Object>
Event copy_to_host(const Object& object) {
  if constexpr (detail::has<detail::LinkBase, Object>)
    return CopyToHost<std::remove_const_t<typename Object::element_type> >::copy_async(object);
  else
    return CopyToHost<Object>::copy_async(object);
}

// What a kernel does with an array.
template <class T>
struct Access {
  const void* array;
  int usage;
};

namespace detail {
template <class T>
inline constexpr bool is_access = false;
template <class T>
inline constexpr bool is_access<Access<T> > = true;
}  // namespace detail

template <class T>
Access<const T> read(const Link<T>& link) {
  return {link.data(), GPUVM_READ_ONLY};
}
template <class T, detail::If<!std::is_const_v<T> > = 0>
Access<T> write(Link<T>& link) {
  return {link.data(), GPUVM_WRITE_ONLY};
}
template <class T, detail::If<!std::is_const_v<T> > = 0>
Access<T> update(Link<T>& link) {
  return {link.data(), GPUVM_READ_WRITE};
}

// Combines the usages of an array that is passed to a kernel more than once: read() plus write() is update().
template <class T, class... Arguments>
Access<T> joined(Access<T> access, const Arguments&... arguments) {
  const auto join = [&](const auto& other) {
    if constexpr (detail::is_access<std::decay_t<decltype(other)> >)
      access.usage |= other.array == access.array ? other.usage : 0;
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
template <class... T, class Enqueue, detail::If<std::is_invocable_v<Enqueue, T*...> > = 0>
void with(Queue queue, Enqueue enqueue, Access<T>... accesses) {
  std::tuple<Use<T>...> uses{Use<T>(queue, joined(accesses, accesses...))...};
  std::apply([&](Use<T>&... use) { enqueue(use.pointer()...), (use.end(), ...); }, uses);
}

namespace detail {
template <class... T>
inline constexpr bool are_numbers = (std::is_convertible_v<const T&, size_t> && ...);
template <class T>
using NdRange =
    decltype(std::declval<const T&>().dimensions(), static_cast<const size_t*>(std::declval<const T&>()));
}  // namespace detail

// A size in up to three dimensions: numbers of any types, or a cl::NDRange.
class Shape {
 public:
  Shape() = default;
  template <class... Extents, detail::If<detail::are_numbers<Extents...> > = 0>
  Shape(const Extents&... extents) {
    static_assert(sizeof...(extents) <= 3, "a launch has at most three dimensions");
    (append(extents), ...);
  }
  template <class NdRange, detail::If<detail::has<detail::NdRange, NdRange> > = 0>
  Shape(const NdRange& range) {
    for (size_t axis = 0; axis < range.dimensions(); ++axis) append(static_cast<const size_t*>(range)[axis]);
  }

  unsigned dimensions() const noexcept { return dimensions_; }
  const size_t* extents() const noexcept { return extents_; }

  // As in "640 x 480".
  std::string text() const {
    std::string all = std::to_string(extents_[0]);
    for (unsigned axis = 1; axis < dimensions_; ++axis) all += " x " + std::to_string(extents_[axis]);
    return all;
  }

 private:
  template <class Extent>
  void append(const Extent& extent) {
    if constexpr (std::is_signed_v<Extent>)
      if (extent < 0) throw Error(GPUVM_EARG, "a launch's extent is negative: " + std::to_string(extent));
    extents_[dimensions_++] = static_cast<size_t>(extent);
  }

  size_t extents_[3] = {};
  unsigned dimensions_ = 0;
};

// A kernel's work-items and its work-group size, as {items, group}. So {a, b} has one dimension, and {{w, h}}
// has two. With no group size, or one of 0, the driver chooses.
struct Grid {
  Grid(Shape all, Shape per_group = {}) : items(all), group(per_group) {
    if (items.dimensions() == 0) throw Error(GPUVM_EARG, "the global size has no dimensions");
    const auto zeros =
        static_cast<unsigned>(std::count(group.extents(), group.extents() + group.dimensions(), 0U));
    if (zeros == group.dimensions())
      group = {};
    else if (zeros != 0 || group.dimensions() != items.dimensions())
      throw Error(GPUVM_EARG, "groups of " + group.text() + " do not suit " + items.text() + " items");
  }
  template <class Size, detail::If<std::is_convertible_v<const Size&, Shape> > = 0>
  Grid(const Size& all) : Grid(Shape(all), Shape()) {}
  template <class... Extents, detail::If<(sizeof...(Extents) > 2) && detail::are_numbers<Extents...> > = 0>
  Grid(const Extents&... extents) : Grid(Shape(extents...), Shape()) {}

  Shape items, group;
};

// A __local argument.
struct Local {
  size_t bytes;
};

namespace detail {

// Refuses {a, b}: whoever writes that beside a cl::Kernel may well mean two dimensions, and would silently get
// one. Beside a cl_kernel it must stay {items, group}, which programs rely on.
struct UnambiguousGrid : Grid {
  UnambiguousGrid(Shape all, Shape per_group = {}) : Grid(all, per_group) {}
  template <class... Parts, If<std::is_constructible_v<Grid, const Parts&...> > = 0>
  UnambiguousGrid(const Parts&... parts) : Grid(parts...) {
    static_assert(sizeof...(parts) != 2 || !are_numbers<Parts...>,
                  "write {{w, h}} for two dimensions, or {{items}, {group}} for one");
  }
};

// A handle of this type puts off the lookup of OpenCL's functions until launch is used.
template <class T, class...>
struct Late {
  using Type = T;
};

inline constexpr unsigned kernel_num_args = 0x1191;
#ifdef CL_KERNEL_NUM_ARGS
static_assert(kernel_num_args == CL_KERNEL_NUM_ARGS);
#endif

inline Error opencl_error(int status, const std::string& place) {
  return Error(GPUVM_EAPI, "OpenCL error " + std::to_string(status) + " in " + place);
}

inline Error launch_error(int status, const Grid& grid) {
  std::string place = "the launch of " + grid.items.text() + " items";
  if (grid.group.dimensions() != 0) place += " in groups of " + grid.group.text();
  if (grid.group.dimensions() == 1) place += " (two dimensions are written {{w, h}})";
  return opencl_error(status, place);
}

}  // namespace detail

// Enqueues an OpenCL kernel. An argument is read(), write() or update() of an array, a Local, a value, or an
// object of opencl.hpp such as a cl::Buffer.
template <class... Arguments>
void launch(Queue queue, _cl_kernel* kernel, const Grid& grid, const Arguments&... arguments) {
  const typename detail::Late<_cl_kernel*, Arguments...>::Type handle = kernel;
  unsigned count = 0;
  if (const int status = clGetKernelInfo(handle, detail::kernel_num_args, sizeof count, &count, nullptr))
    throw detail::opencl_error(status, "the kernel");
  if (count != sizeof...(arguments))
    throw Error(GPUVM_EARG, "the kernel takes " + std::to_string(count) + " arguments");

  std::vector<Use<const void> > uses;
  unsigned index = 0;
  [[maybe_unused]] const auto set_bytes = [&](size_t size, const void* value) {
    if (const int status = clSetKernelArg(handle, index, size, value))
      throw detail::opencl_error(status, "argument " + std::to_string(index));
    ++index;
  };
  [[maybe_unused]] const auto set = [&](const auto& argument) {
    using Argument = std::remove_cv_t<std::remove_reference_t<decltype(argument)> >;
    if constexpr (detail::is_access<Argument>) {
      const Access<const void> access{argument.array, argument.usage};
      void* const buffer = uses.emplace_back(queue, joined(access, arguments...)).buffer();
      set_bytes(sizeof buffer, &buffer);
    } else if constexpr (std::is_same_v<Argument, Local>) {
      set_bytes(argument.bytes, nullptr);
    } else if constexpr (detail::has<detail::ClHandle, Argument>) {
      const auto object = argument();
      set_bytes(sizeof object, &object);
    } else {
      static_assert(std::is_trivially_copyable_v<Argument>, "pass an array as read(), write() or update()");
      static_assert(!detail::has<detail::NdRange, Argument> && !std::is_same_v<Argument, Shape>,
                    "pass a work-group size with the global size, as {items, group}");
      set_bytes(sizeof argument, &argument);
    }
  };
  (set(arguments), ...);
  const size_t* const group = grid.group.dimensions() != 0 ? grid.group.extents() : nullptr;
  if (const int status =
          clEnqueueNDRangeKernel(static_cast<_cl_command_queue*>(queue.handle), handle, grid.items.dimensions(),
                                 nullptr, grid.items.extents(), group, 0, nullptr, nullptr))
    throw detail::launch_error(status, grid);
  for (auto& use : uses) use.end();
}

// The same for a cl::Kernel.
template <class Kernel, class... Arguments, detail::IfWraps<Kernel, _cl_kernel*> = 0>
void launch(Queue queue, const Kernel& kernel, const detail::UnambiguousGrid& grid,
            const Arguments&... arguments) {
  gpuvm::launch(queue, kernel(), grid, arguments...);
}

}  // namespace gpuvm

#endif

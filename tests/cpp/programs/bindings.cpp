// A user of opencl.hpp. It is built as C++17 with that header after gpuvm.hpp, and as C++20 with it before.
#define CL_HPP_CL_1_2_DEFAULT_BUILD
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#if __cplusplus >= 202002L
#include <CL/opencl.hpp>
#include <gpuvm.hpp>
#else
#include <gpuvm.hpp>
#ifdef CL_VERSION_1_0
#error "gpuvm.hpp has chosen the user's version of OpenCL"
#endif
#include <CL/opencl.hpp>
#endif

#include <array>
#include <cstdio>
#include <cstring>
#include <numeric>

#define REQUIRE(claim) \
  ((claim) ? void() : throw std::logic_error("line " + std::to_string(__LINE__) + ": " #claim))

namespace {

// What a work-item saw.
struct Item {
  cl_uint dimensions, id[3], group[3];
};

struct Patched {
  cl_uint value;
};

constexpr const char* source = R"(
typedef struct { uint dimensions, id[3], group[3]; } Item;

kernel void describe(global Item* items) {
  global Item* item = items + get_global_id(0) +
                      get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
  item->dimensions = get_work_dim();
  for (uint axis = 0; axis < 3; ++axis) {
    item->id[axis] = get_global_id(axis);
    item->group[axis] = get_local_size(axis);
  }
}

kernel void scale(global const uint* in, global uint* out, uint factor) {
  out[get_global_id(0)] = in[get_global_id(0)] * factor;
})";

}  // namespace

template <>
struct gpuvm::CopyToHost<Patched> {
  static Event copy_async(const Link<Patched>& elements) { return elements.fetch_async(); }
  static void post_copy(Span<Patched> copy, const Patched*) noexcept {
    for (Patched& element : copy) element.value += copy.size();
  }
};

namespace {

constexpr size_t count = 4096, bytes = count * sizeof(cl_uint);

template <class Elements, class = decltype(gpuvm::Link(std::declval<Elements>()))>
constexpr bool links(int) {
  return true;
}
template <class>
constexpr bool links(long) {
  return false;
}

static_assert(links<std::vector<int>&>(0) && links<int (&)[4]>(0) && links<gpuvm::Span<int>>(0));
static_assert(!links<std::vector<int>>(0) && !links<const std::vector<int>>(0));
static_assert(
    std::is_same_v<decltype(gpuvm::Link(std::declval<const std::vector<int>&>())), gpuvm::Link<const int>>);

// Whether the work throws a gpuvm::Error with that code and those words.
template <class Work>
bool fails(int code, const char* cause, Work work) try {
  work();
  return false;
} catch (const gpuvm::Error& error) {
  std::puts(error.what());
  return error.code() == code && std::strstr(error.what(), cause);
}

struct Scene {
  cl::Context context{CL_DEVICE_TYPE_ALL};
  cl::CommandQueue queue{context}, other{context};
  cl::Program program{context, source, true};
  cl::Kernel describe{program, "describe"}, scale{program, "scale"};
  gpuvm::Runtime runtime = gpuvm::Runtime::opencl({queue, other});

  size_t uploaded() const { return runtime.count(GPUVM_STAT_UPLOAD_BYTES); }
  size_t downloaded() const { return runtime.count(GPUVM_STAT_DOWNLOAD_BYTES); }
};

void shapes(const Scene& scene) {
  using Size = std::array<size_t, 3>;
  gpuvm::Array<Item> items(count);
  size_t launches = 0;
  const auto ran = [&](cl_uint dimensions, Size all, Size group = {}) {
    bool right = scene.downloaded() == launches * count * sizeof(Item);
    for (size_t index = 0; index < count; ++index) {
      const Item& item = items[index];
      const Size id{index % all[0], index / all[0] % all[1], index / all[0] / all[1]};
      right = right && item.dimensions == dimensions && std::equal(id.begin(), id.end(), item.id) &&
              (group == Size{} || std::equal(group.begin(), group.end(), item.group));
    }
    return right && scene.downloaded() == ++launches * count * sizeof(Item) && scene.uploaded() == 0;
  };

  // Not constants, which braces would let narrow.
  int width = 128;
  size_t height = 32;
  short side = 4;
  enum { everything = count };
  const auto all_forms = [&](const auto& kernel) {
    launch(scene.queue, kernel, everything, write(items));
    REQUIRE(ran(1, {count, 1, 1}));
    launch(scene.queue, kernel, {{width, height}}, write(items));
    REQUIRE(ran(2, {128, 32, 1}));
    launch(scene.queue, kernel, {{count}, {side}}, write(items));
    REQUIRE(ran(1, {count, 1, 1}, {4, 1, 1}));
    launch(scene.queue, kernel, {{width, height}, {side, 2}}, write(items));
    REQUIRE(ran(2, {128, 32, 1}, {4, 2, 1}));
    launch(scene.queue, kernel, {width, height / side, side}, write(items));
    REQUIRE(ran(3, {128, 8, 4}));
    launch(scene.queue, kernel, {{width, 8, side}}, write(items));
    REQUIRE(ran(3, {128, 8, 4}));
    launch(scene.queue, kernel, {{width, 8, side}, {side, 2, 2}}, write(items));
    REQUIRE(ran(3, {128, 8, 4}, {4, 2, 2}));
    launch(scene.queue, kernel, cl::NDRange(128, 32), write(items));
    REQUIRE(ran(2, {128, 32, 1}));
    launch(scene.queue, kernel, {cl::NDRange(128, 8, 4), cl::NDRange(4, 2, 2)}, write(items));
    REQUIRE(ran(3, {128, 8, 4}, {4, 2, 2}));
    launch(scene.queue, kernel, {cl::NDRange(128, 32), cl::NullRange}, write(items));
    REQUIRE(ran(2, {128, 32, 1}));
    launch(scene.queue, kernel, gpuvm::Grid(count, side), write(items));
    REQUIRE(ran(1, {count, 1, 1}, {4, 1, 1}));
    launch(scene.queue, kernel, gpuvm::Shape(width, height), write(items));
    REQUIRE(ran(2, {128, 32, 1}));
  };
  all_forms(scene.describe);
  all_forms(scene.describe());

  launch(scene.queue(), scene.describe(), {count, side}, write(items));
  REQUIRE(ran(1, {count, 1, 1}, {4, 1, 1}));
  launch(scene.queue(), scene.describe(), {count, 0}, write(items));
  REQUIRE(ran(1, {count, 1, 1}));
}

void bad_shapes(const Scene& scene) {
  gpuvm::Array<Item> items(count);
  items[0].dimensions = 7;
  const auto refuses = [&](const char* cause, gpuvm::Shape all, gpuvm::Shape group) {
    return fails(GPUVM_EARG, cause, [&] { launch(scene.queue, scene.describe, {all, group}, write(items)); });
  };
  REQUIRE(refuses("groups of 8 do not suit 64 x 32 items", {64, 32}, 8));
  REQUIRE(refuses("groups of 8 x 0 do not suit", {64, 32}, {8, 0}));
  REQUIRE(refuses("no dimensions", cl::NullRange, {}));
  REQUIRE(fails(GPUVM_EARG, "negative: -2", [&] {
    launch(scene.queue, scene.describe, {{64, -2}}, write(items));
  }));
  REQUIRE(fails(GPUVM_EAPI, "in the kernel", [&] { launch(scene.queue, cl::Kernel(), 1, write(items)); }));
  // None of them got as far as write(), which discards.
  REQUIRE(items[0].dimensions == 7 && scene.uploaded() == 0 && scene.downloaded() == 0);

  REQUIRE(fails(GPUVM_EAPI, "64 items in groups of 48 (two dimensions are written {{w, h}})", [&] {
    launch(scene.queue, scene.describe(), {64, 48}, update(items));
  }));
  REQUIRE(items[0].dimensions == 7);
}

void objects(const Scene& scene) {
  gpuvm::Vector<cl_uint> input(count), output(count);
  std::iota(input.begin(), input.end(), 0);
  const cl::Buffer between(scene.context, CL_MEM_READ_WRITE, bytes);
  const gpuvm::Queue second{scene.other, 1};
  REQUIRE(second.handle == scene.runtime.queue(1).handle && second.device == 1);
  {
    const gpuvm::Link in(std::as_const(input));
    gpuvm::Link out(output);
    launch(scene.queue, scene.scale, count, read(in), between, cl_uint{2});
    second.wait_for(gpuvm::Queue(scene.queue).record());
    launch(second, scene.scale, count, between, write(out), cl_uint{3});
    second.record().wait();
    REQUIRE(scene.uploaded() == bytes && scene.downloaded() == 0);

    const gpuvm::Use use(scene.queue, read(in));
    bool same = false;
    with(
        scene.queue, [&](const cl_uint* buffer) { same = buffer == use.buffer(); }, read(in));
    REQUIRE(same);
  }
  for (size_t index = 0; index < count; ++index) REQUIRE(output[index] == 6 * index);
  REQUIRE(scene.uploaded() == bytes && scene.downloaded() == bytes);
}

void post_copy(const Scene& scene) {
  gpuvm::Array<cl_uint> input(count);
  gpuvm::Array<Patched> output(count);
  std::iota(input.begin(), input.end(), 0);
  launch(scene.queue, scene.scale, count, read(input), write(output), cl_uint{2});
  const gpuvm::Event copied = copy_to_host(output) + copy_to_host(input);
  copied.wait();
  REQUIRE(copied.done() && scene.downloaded() == bytes);
  for (size_t index = 0; index < count; ++index) REQUIRE(output[index].value == 2 * index + count);
  REQUIRE(scene.runtime.count(GPUVM_STAT_PAGEFAULTS) == 0);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::pair<std::string, void (*)(const Scene&)> parts[] = {
      {"shapes", shapes}, {"bad_shapes", bad_shapes}, {"objects", objects}, {"post_copy", post_copy}};
  for (const auto& [name, part] : parts) {
    if (argc != 2 || name != argv[1]) continue;
    part(Scene());
    std::printf("ok as C++%ld\n", __cplusplus / 100 % 100);
    return 0;
  }
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// An object that gpuvm created empty and filled answers queries like one that the driver filled.
#include <array>

#include "support/harness/scene.h"

using namespace support;

constexpr Modes two_modes = mode::plain | mode::lazy_remap | mode::auto_gpu;
constexpr cl_mem_flags kinds[] = {0, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_HOST_READ_ONLY,
                                  CL_MEM_ALLOC_HOST_PTR};

template <class Query>
static void require_same_answers(Query query, cl_mem first, cl_mem second,
                                 std::initializer_list<cl_uint> names) {
  for (const cl_uint name : names) {
    const auto answer = [&](cl_mem memory) {
      std::array<size_t, 4> words{};  // the error, the size and the value
      words[0] = query(memory, name, 2 * sizeof(size_t), &words[2], &words[1]);
      return words;
    };
    for (size_t index = 0; index < 4; ++index) REQUIRE_THAT(answer(first)[index], ==, answer(second)[index]);
  }
}

static void require_alike(cl_mem first, cl_mem second) {
  require_same_answers(clGetMemObjectInfo, first, second,
                       {CL_MEM_TYPE, CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_HOST_PTR, CL_MEM_MAP_COUNT,
                        CL_MEM_OFFSET, CL_MEM_USES_SVM_POINTER, CL_MEM_PROPERTIES});
}

// The second object is made while a user event is unset, so by the driver.
template <class Create>
static std::array<cl_mem, 2> made_both_ways(const Scene& scene, Create make) {
  cl_mem first = make();
  cl_event gate = create(clCreateUserEvent, scene.context);
  cl_mem second = make();
  REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  require_alike(first, second);
  return {first, second};
}

CASE(filled_buffers, answer_like_the_drivers_own, .modes = two_modes) {
  const Scene scene;
  scene.share(1);
  for (const cl_mem_flags kind : kinds) {
    const auto [first, second] = made_both_ways(
        scene, [&] { return scene.buffer(array_bytes, kind | CL_MEM_COPY_HOST_PTR, scene.words.data()); });
    for (const cl_mem_flags access : {cl_mem_flags{0}, kind & CL_MEM_READ_ONLY ? kind : CL_MEM_READ_WRITE}) {
      const cl_buffer_region region{0, page_bytes};
      require_alike(create(clCreateSubBuffer, first, access, CL_BUFFER_CREATE_TYPE_REGION, &region),
                    create(clCreateSubBuffer, second, access, CL_BUFFER_CREATE_TYPE_REGION, &region));
    }
  }
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, std::size(kinds));
}

CASE(filled_images, answer_like_the_drivers_own, .modes = two_modes) {
  const Scene scene;
  scene.share(1);
  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  constexpr size_t width = 1001, row = width * sizeof(Word);
  const cl_image_desc shapes[] = {{CL_MEM_OBJECT_IMAGE2D, width, 400, 0, 0, 0, 0, 0, 0, {}},
                                  {CL_MEM_OBJECT_IMAGE2D, width, 400, 0, 0, row, 0, 0, 0, {}},
                                  {CL_MEM_OBJECT_IMAGE3D, width, 99, 4, 0, row, 99 * row, 0, 0, {}}};
  for (const cl_image_desc& shape : shapes) {
    for (const cl_mem_flags kind : std::span(kinds, 2)) {
      const auto [first, second] = made_both_ways(scene, [&] {
        return create(clCreateImage, scene.context, kind | CL_MEM_COPY_HOST_PTR, &format, &shape,
                      scene.words.data());
      });
      require_same_answers(clGetImageInfo, first, second,
                           {CL_IMAGE_FORMAT, CL_IMAGE_ROW_PITCH, CL_IMAGE_SLICE_PITCH, CL_IMAGE_DEPTH});
    }
  }
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, 2 * std::size(shapes));
}

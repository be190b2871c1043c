// Creating memory objects. One that starts as a copy of host memory is an upload.
#include "device/opencl/device.h"
#include "device/opencl/image_layout.h"
#include "engine/tracking.h"
#include "hooks/handle_map.h"
#include "hooks/opencl/call.h"
#include "hooks/opencl/host_ptr.h"
#include "hooks/opencl/versions.h"
#include "memory/edge_pins.h"
#include "stats/call_site.h"

namespace gpuvm::hooks {
namespace {

using Shape = Transfer::Shape;

constexpr cl_mem_flags kernel_access = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;

// An object that gpuvm filled itself, or a part of one. It was made without CL_MEM_COPY_HOST_PTR.
struct Filled {
  cl_mem_flags misreported;  // that flag, and any that the driver added for lack of it
};
constinit HandleMap<Filled> filled;

cl_mem_flags misreported_flags(cl_mem memory) {
  cl_mem_flags flags = 0;
  filled.update(memory, [&](Filled record) { return flags = record.misreported, true; });
  return flags;
}

void remember_filled(cl_mem memory, cl_mem_flags misreported) {
  const auto forget = [](cl_mem gone, void*) { filled.update(gone, [](Filled) { return false; }); };
  if (misreported && api(memory).clSetMemObjectDestructorCallback(memory, forget, nullptr) == CL_SUCCESS)
    filled.add(memory, {misreported});
}

// Some drivers turn no flags at all into CL_MEM_READ_WRITE, yet leave CL_MEM_COPY_HOST_PTR alone as it is.
cl_mem_flags flags_changed_by_filling(cl_mem memory, cl_context context, cl_mem_flags given) {
  if (given != CL_MEM_COPY_HOST_PTR || !(info<cl_mem_flags>(memory, CL_MEM_FLAGS) & CL_MEM_READ_WRITE))
    return CL_MEM_COPY_HOST_PTR;
  const DriverScope in_driver;
  char byte = 0;
  cl_mem sample = api(context).clCreateBuffer(context, given, sizeof byte, &byte, nullptr);
  if (!sample) return CL_MEM_COPY_HOST_PTR;
  const auto reported = info<cl_mem_flags>(sample, CL_MEM_FLAGS);
  api(sample).clReleaseMemObject(sample);
  return CL_MEM_COPY_HOST_PTR | (~reported & CL_MEM_READ_WRITE);
}

// A part inherits the flag, and the kernels' access unless it is given its own.
void inherit_flags(cl_mem part, cl_mem whole, cl_mem_flags given) {
  const cl_mem_flags inherited = part ? misreported_flags(whole) : 0;
  if (inherited) remember_filled(part, given & kernel_access ? inherited & ~kernel_access : inherited);
}

cl_int get_memory_info(cl_mem memory, cl_mem_info name, size_t size, void* value, size_t* size_out) {
  const cl_int error = pass<&Api::clGetMemObjectInfo>(memory, name, size, value, size_out);
  if (error != CL_SUCCESS || name != CL_MEM_FLAGS || !value) return error;
  const cl_mem_flags misreported = misreported_flags(memory);
  auto& flags = *static_cast<cl_mem_flags*>(value);
  flags = (flags & ~misreported) | (misreported & CL_MEM_COPY_HOST_PTR);
  return error;
}

cl_int retain_memory(cl_mem memory) {
  count_reference(memory);
  return pass<&Api::clRetainMemObject>(memory);
}

cl_int release_memory(cl_mem memory) {
  before_dropping_reference(memory);
  host_ptr::before_release(memory);
  return pass<&Api::clReleaseMemObject>(memory);
}

cl_mem note_new(cl_mem memory) {
  if (memory) versions::note_write(memory);
  return memory;
}

// For an object that may belong to another API too.
cl_mem note_external(cl_mem memory) {
  if (memory) versions::begin_sharing(memory);
  return memory;
}

struct Creation {
  cl_context context;
  cl_mem_flags flags;
  void* host;
  HostLayout layout;
  Shape shape;
  bool regular;  // leaving out the host pointer changes nothing else
  cl_int* error;
  const void* caller;
};

// Creates the object empty and uploads to it. Null if the driver has to do it after all.
template <class Create>
cl_mem create_by_upload(const Creation& creation, engine::Outcome& outcome, Create create) {
  cl_mem memory = note_new(create(creation.flags & ~CL_MEM_COPY_HOST_PTR, nullptr, nullptr));
  if (!memory) return nullptr;
  constexpr size_t origin[3] = {};
  const auto region = creation.shape == Shape::image ? opencl::whole_region(memory) : std::array<size_t, 3>{};
  Transfer transfer(Direction::upload, creation.shape, memory, creation.layout, creation.caller);
  transfer.creates_buffer = true;
  transfer.closed_to_host = opencl::is_closed_to_host(creation.flags, Direction::upload);
  transfer.origin = origin;
  transfer.region = region.data();
  outcome = front_end->substitute(transfer);
  if (!outcome.done) {
    api(memory).clReleaseMemObject(memory);
    return nullptr;
  }
  remember_filled(memory, flags_changed_by_filling(memory, creation.context, creation.flags));
  if (creation.error) *creation.error = CL_SUCCESS;
  return memory;
}

// `create` makes the real call with the flags, host pointer and error pointer that it is given.
template <class Create>
cl_mem create_object(const Creation& creation, Create create) {
  const SignalsBlocked blocked(signals_to_postpone());
  const Range bytes = creation.layout.span();
  const bool copies = (creation.flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR)) == CL_MEM_COPY_HOST_PTR;
  std::optional<CallScope> scope;
  if (copies) scope.emplace(creation.shape == Shape::image ? "clCreateImage" : "clCreateBuffer");
  const bool wraps = creation.flags & CL_MEM_USE_HOST_PTR;
  if (wraps && front_end) engine::begin_sharing(bytes);
  const std::optional<Bypass> unseen = bypass_by_size(creation.layout.payload());
  engine::Outcome outcome{false, unseen.value_or(Bypass::irregular_call)};
  cl_mem memory = copies && creation.regular && !unseen ? create_by_upload(creation, outcome, create) : nullptr;
  if (!memory) {
    HostAccess access;
    access.add(bytes, wraps ? Access::write : Access::read);
    if (copies && creation.shape == Shape::image) unpin_edges_if_overrun(bytes);
    memory = note_new(create(creation.flags, creation.host, creation.error));
  }
  if (wraps && front_end) host_ptr::share_while(memory, bytes);
  if (!memory || !front_end) return memory;
  if (copies) engine::count_copy(Direction::upload, creation.layout.payload(), outcome);
  front_end->on_new_memory(memory, creation.context);
  return memory;
}

// `Properties` is nothing, or the list that OpenCL 3.0 added.
template <auto entry, class... Properties>
struct BufferMaker {
  static cl_mem call(cl_context context, Properties... properties, cl_mem_flags flags, size_t bytes, void* host,
                     cl_int* error) {
    SmallArguments::settle_all(properties..., error);
    const bool regular = ((!properties || !*properties) && ...);
    const Creation creation{context,       flags,   host,  HostLayout::of_bytes(host, bytes),
                            Shape::linear, regular, error, __builtin_return_address(0)};
    cl_mem buffer = create_object(creation, [&](cl_mem_flags with_flags, void* with_host, cl_int* with_error) {
      return call_creating(with_error, api(context).*entry, context, properties..., with_flags, bytes,
                           with_host);
    });
    return regular ? buffer : note_external(buffer);
  }
};

// `create` takes the flags, the description, the host pointer and the error pointer.
template <class Create>
cl_mem create_image(Creation creation, const cl_image_format* format, const cl_image_desc* shape,
                    Create create) {
  constexpr size_t largest_pixel = 16;
  if (format && shape) {
    if (shape->buffer) versions::note_relatives();
    const size_t pixel = opencl::pixel_bytes(*format);
    creation.layout = opencl::layout_of(*shape, pixel ? pixel : largest_pixel, creation.host);
    // An image reports the pitches that it was made with, and takes none without a host pointer.
    creation.regular &= pixel && !shape->buffer && !shape->num_mip_levels && creation.layout.is_dense();
  }
  cl_mem image = create_object(creation, [&](cl_mem_flags flags, void* host, cl_int* error) {
    if (!shape || host == creation.host) return create(flags, shape, host, error);
    cl_image_desc unpitched = *shape;
    unpitched.image_row_pitch = unpitched.image_slice_pitch = 0;
    return create(flags, &unpitched, host, error);
  });
  if (shape && shape->buffer) inherit_flags(image, shape->buffer, creation.flags);
  return image;
}

template <auto entry, class... Properties>
struct ImageMaker {
  static cl_mem call(cl_context context, Properties... properties, cl_mem_flags flags,
                     const cl_image_format* format, const cl_image_desc* shape, void* host, cl_int* error) {
    SmallArguments::settle_all(properties..., format, shape, error);
    const bool regular = ((!properties || !*properties) && ...);
    return create_image(
        {context, flags, host, {}, Shape::image, regular, error, __builtin_return_address(0)}, format, shape,
        [&](cl_mem_flags with_flags, const cl_image_desc* with_shape, void* with_host, cl_int* with_error) {
          return call_creating(with_error, api(context).*entry, context, properties..., with_flags, format,
                               with_shape, with_host);
        });
  }
};

// NOLINTBEGIN(clang-analyzer-core.NullDereference): the shape is their own, or a copy of it.
cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format* format, size_t width,
                       size_t height, size_t depth, size_t row_pitch, size_t slice_pitch, void* host,
                       cl_int* error) {
  SmallArguments::settle_all(format, error);
  const cl_image_desc shape{CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch, 0, 0, {}};
  return create_image(
      {context, flags, host, {}, Shape::image, true, error, __builtin_return_address(0)}, format, &shape,
      [&](cl_mem_flags with_flags, const cl_image_desc* with_shape, void* with_host, cl_int* with_error) {
        return call_creating(with_error, api(context).clCreateImage3D, context, with_flags, format, width,
                             height, depth, with_shape->image_row_pitch, with_shape->image_slice_pitch,
                             with_host);
      });
}

cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format* format, size_t width,
                       size_t height, size_t row_pitch, void* host, cl_int* error) {
  SmallArguments::settle_all(format, error);
  const cl_image_desc shape{CL_MEM_OBJECT_IMAGE2D, width, height, 1, 0, row_pitch, 0, 0, 0, {}};
  return create_image(
      {context, flags, host, {}, Shape::image, true, error, __builtin_return_address(0)}, format, &shape,
      [&](cl_mem_flags with_flags, const cl_image_desc* with_shape, void* with_host, cl_int* with_error) {
        return call_creating(with_error, api(context).clCreateImage2D, context, with_flags, format, width,
                             height, with_shape->image_row_pitch, with_host);
      });
}
// NOLINTEND(clang-analyzer-core.NullDereference)

cl_mem create_sub_buffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type, const void* region,
                         cl_int* error) {
  versions::note_relatives();
  cl_mem part = note_new(pass<&Api::clCreateSubBuffer>(buffer, flags, type, region, error));
  inherit_flags(part, buffer, flags);
  return part;
}

template <auto entry, class... Rest>
cl_mem create_without_host(cl_context context, Rest... rest) {
  return note_external(pass<entry>(context, rest...));
}

template <auto... entries>
void cover_without_host(Api& table) {
  ((table.*entries = create_without_host<entries>), ...);
}

}  // namespace

void cover_memory_objects(Api& table) {
  using Properties = const cl_mem_properties*;
  table.clCreateBuffer = BufferMaker<&Api::clCreateBuffer>::call;
  table.clCreateBufferWithProperties = BufferMaker<&Api::clCreateBufferWithProperties, Properties>::call;
  table.clCreateImage = ImageMaker<&Api::clCreateImage>::call;
  table.clCreateImageWithProperties = ImageMaker<&Api::clCreateImageWithProperties, Properties>::call;
  table.clCreateImage2D = create_image_2d;
  table.clCreateImage3D = create_image_3d;
  table.clGetMemObjectInfo = get_memory_info;
  table.clRetainMemObject = retain_memory;
  table.clReleaseMemObject = release_memory;
  table.clCreateSubBuffer = create_sub_buffer;
  cover_without_host<&Api::clCreatePipe, &Api::clCreateFromGLBuffer, &Api::clCreateFromGLTexture,
                     &Api::clCreateFromGLTexture2D, &Api::clCreateFromGLTexture3D,
                     &Api::clCreateFromGLRenderbuffer, &Api::clCreateFromEGLImageKHR>(table);
}

}  // namespace gpuvm::hooks

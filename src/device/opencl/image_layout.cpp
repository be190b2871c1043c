#include "device/opencl/image_layout.h"

namespace gpuvm::opencl {
namespace {

size_t image_info(cl_mem image, cl_image_info name) { return info<size_t, &Api::clGetImageInfo>(image, name); }

}  // namespace

HostLayout layout_of(cl_mem image, const void* host, const size_t* region, size_t row_pitch,
                     size_t slice_pitch) {
  if (!image || !region) return {};
  constexpr size_t origin[3] = {};
  const size_t row_bytes = region[0] * image_info(image, CL_IMAGE_ELEMENT_SIZE);
  // Each layer of a 1D array is one row, but lies a slice pitch from the next.
  const bool row_a_layer = info<cl_mem_object_type>(image, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_ARRAY;
  const size_t bytes_region[] = {row_bytes, row_a_layer ? 1 : region[1], row_a_layer ? region[1] : region[2]};
  return HostLayout::of_rect(host, origin, bytes_region, row_pitch, slice_pitch);
}

std::array<size_t, 3> whole_region(cl_mem image) {
  const size_t layers = image_info(image, CL_IMAGE_ARRAY_SIZE);
  const size_t height = image_info(image, CL_IMAGE_HEIGHT);
  const size_t depth = image_info(image, CL_IMAGE_DEPTH);
  const size_t width = image_info(image, CL_IMAGE_WIDTH);
  switch (info<cl_mem_object_type>(image, CL_MEM_TYPE)) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY: return {width, layers, 1};
    case CL_MEM_OBJECT_IMAGE2D: return {width, height, 1};
    case CL_MEM_OBJECT_IMAGE2D_ARRAY: return {width, height, layers};
    case CL_MEM_OBJECT_IMAGE3D: return {width, height, depth};
    default: return {width, 1, 1};
  }
}

size_t pixel_bytes(const cl_image_format& format) {
  size_t channel = 0;
  switch (format.image_channel_data_type) {
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555: return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2: return 4;
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8: channel = 1; break;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT: channel = 2; break;
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT: channel = 4; break;
    default: return 0;
  }
  switch (format.image_channel_order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH: return channel;
    case CL_RG:
    case CL_RA: return 2 * channel;
    case CL_RGBA:
    case CL_BGRA:
    case CL_ARGB:
    case CL_ABGR:
    case CL_sRGBA:
    case CL_sBGRA: return 4 * channel;
    default: return 0;
  }
}

HostLayout layout_of(const cl_image_desc& shape, size_t pixel, const void* host) {
  const cl_mem_object_type type = shape.image_type;
  const bool is_1d = type == CL_MEM_OBJECT_IMAGE1D || type == CL_MEM_OBJECT_IMAGE1D_BUFFER ||
                     type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
  const bool layered = type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  const size_t depth = type == CL_MEM_OBJECT_IMAGE3D ? shape.image_depth : 1;
  constexpr size_t origin[3] = {};
  const size_t region[] = {shape.image_width * pixel, is_1d ? 1 : shape.image_height,
                           layered ? shape.image_array_size : depth};
  return HostLayout::of_rect(host, origin, region, shape.image_row_pitch, shape.image_slice_pitch);
}

}  // namespace gpuvm::opencl

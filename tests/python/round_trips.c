/* Moves an array to and fro. It has no kernel, so PoCL starts none of this machine's programs. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  const size_t size = 4 << 20;
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
    return 1;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
  char* array = malloc(size);
  if (!array) return 1;
  memset(array, 1, size);
  cl_int error = CL_SUCCESS;
  for (int step = 0; step < 50; ++step) {
    const char value = (char)step;
    error |= clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, array, 0, NULL, NULL);
    error |= clEnqueueFillBuffer(queue, buffer, &value, 1, 0, size, 0, NULL, NULL);
    error |= clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, array, 0, NULL, NULL);
  }
  printf("%d on glibc %s\n", array[size / 2], gnu_get_libc_version());
  free(array);
  return error != CL_SUCCESS;
}

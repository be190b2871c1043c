// Makes gpuvm step down. With an argument, it then opens OpenCL.
#include <dlfcn.h>
#include <stddef.h>
#include <sys/prctl.h>

int main(int argc, char** argv) {
  (void)argv;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (argc < 2) return 0;
  int (*get_platforms)(unsigned, void*, unsigned*) = NULL;
  *(void**)&get_platforms = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clGetPlatformIDs");
  unsigned count = 0;
  return get_platforms(0, NULL, &count);
}

// Prints the standard that it was compiled under, as C or as C++.
#include <gpuvm.h>
#include <stdio.h>

int main(void) {
#ifdef __cplusplus
  printf("%ld\n", __cplusplus);
#else
  printf("%ld\n", __STDC_VERSION__);
#endif
  return gpuvm_library_exists() ? 0 : 1;
}

// Stands in for the CUDA runtime, NCCL and cuFile. Like some of those it imports dlmopen, and does not call it.
#include <dlfcn.h>

extern "C" void* load_apart(const char* path) { return dlmopen(LM_ID_NEWLM, path, RTLD_NOW); }

/* The static C++ runtime calls two functions that glibc 2.34 lacks. The linker sends those calls here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

uint32_t random_word(void) __asm__("__wrap_arc4random");

uint32_t random_word(void) {
  uint32_t word = 0;
  if (getentropy(&word, sizeof word) != 0) abort();
  return word;
}

#if __GLIBC_PREREQ(2, 35)

struct Search {
  uintptr_t address;
  void* unwind_table;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* context) {
  (void)size;
  struct Search* search = context;
  int holds_address = 0;
  search->unwind_table = NULL;
  for (int index = 0; index < object->dlpi_phnum; ++index) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[index];
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) holds_address = 1;
    if (segment->p_type == PT_GNU_EH_FRAME) search->unwind_table = (void*)start;
  }
  return holds_address;
}

int find_object(void* address, struct dl_find_object* result) __asm__("__wrap__dl_find_object");

/* On x86-64 the unwinder reads only dlfo_eh_frame. */
int find_object(void* address, struct dl_find_object* result) {
  struct Search search = {(uintptr_t)address, NULL};
  if (!dl_iterate_phdr(search_object, &search)) return -1;
  *result = (struct dl_find_object){.dlfo_eh_frame = search.unwind_table};
  return 0;
}

#endif

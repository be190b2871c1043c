// For RTLD_DEEPBIND and dlmopen. Its constructor starts a thread and takes SIGSEGV and SIGSYS.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

namespace {

sem_t asked, done;
int descriptor;
const void* bytes;
ssize_t size;

void* serve(void*) {
  for (;; sem_post(&done)) {
    while (sem_wait(&asked) != 0) {
    }
    size = write(descriptor, bytes, size);
  }
}

[[gnu::constructor]] void start() {
  for (const int number : {SIGSEGV, SIGSYS}) signal(number, [](int) { _exit(9); });
  sem_init(&asked, 0, 0), sem_init(&done, 0, 0);
  pthread_t thread = 0;
  pthread_create(&thread, nullptr, serve, nullptr);
}

}  // namespace

extern "C" ssize_t write_on_thread(int file, const void* first, size_t count) {
  descriptor = file, bytes = first, size = static_cast<ssize_t>(count);
  sem_post(&asked);
  while (sem_wait(&done) != 0) {
  }
  return size;
}

extern "C" void release(void* block) { free(block); }

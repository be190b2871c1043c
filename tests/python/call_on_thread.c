// Makes a blocking transfer on a new thread. It is built without lines, like a library in a wheel.
#include <pthread.h>
#include <stddef.h>

typedef int (*Transfer)(void*, void*, unsigned, size_t, size_t, void*, unsigned, void*, void*);

struct Call {
  Transfer transfer;
  void *queue, *buffer, *host;
  size_t bytes;
  int error;
};

static void* make_call(void* opaque) {
  struct Call* call = opaque;
  call->error = call->transfer(call->queue, call->buffer, 1, 0, call->bytes, call->host, 0, NULL, NULL);
  return NULL;
}

int call_on_thread(Transfer transfer, void* queue, void* buffer, size_t bytes, void* host) {
  struct Call call = {transfer, queue, buffer, host, bytes, -1};
  pthread_t thread;
  if (pthread_create(&thread, NULL, make_call, &call) == 0) pthread_join(thread, NULL);
  return call.error;
}

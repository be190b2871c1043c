// What the helper is asked, on a socket that is its standard input. It ends if it cannot answer.
#pragma once

#include <sys/socket.h>

#include <cerrno>

#include "device/cuda/driver.h"
#include "os/syscall.h"

namespace gpuvm::preload {

// Exportable memory, as the helper can find it.
struct RescuedMemory {
  long device;  // CUDA's ordinal; if negative, the next one tells
  cuda::Uuid uuid;
  size_t size;
};

// With a descriptor, it asks for these bytes of that memory. Without, it asks for new memory, and comes back
// with the descriptor if there is room.
class RescueRequest {
 public:
  RescuedMemory memory{};
  Range offsets;

  bool send(long socket, int descriptor) {
    Message message(*this, descriptor);
    if (descriptor < 0) message.header.msg_controllen = 0;
    return os::sys(SYS_sendmsg, socket, &message.header, MSG_NOSIGNAL) == sizeof *this;
  }

  bool receive(long socket, int& descriptor) {
    Message message(*this, -1);
    long size = -EINTR;
    while (size == -EINTR) size = os::sys(SYS_recvmsg, socket, &message.header, MSG_CMSG_CLOEXEC);
    descriptor = message.rights.descriptor;
    return size == sizeof *this;
  }

 private:
  struct Message {
    Message(RescueRequest& request, int descriptor)
        : part{&request, sizeof request}, rights{.descriptor = descriptor} {}

    iovec part;
    struct {
      size_t length = CMSG_LEN(sizeof(int));
      int level = SOL_SOCKET, type = SCM_RIGHTS, descriptor;
    } rights;
    msghdr header{nullptr, 0, &part, 1, &rights, sizeof rights, 0};
  };
};

}  // namespace gpuvm::preload

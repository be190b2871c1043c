// What the helper is asked, on a socket that is its standard input. It answers with the bytes, or ends.
#pragma once

#include <sys/socket.h>

#include "os/range.h"

namespace gpuvm::preload {

struct RescueRequest {
  RescueRequest() = default;
  RescueRequest(const RescueRequest&) = delete;

  struct {
    long device;
    size_t size;
    Range offsets;
  } wanted{};

  // The exported memory goes with it.
  alignas(cmsghdr) struct {
    size_t length = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET, type = SCM_RIGHTS, descriptor = -1;
  } rights;

  iovec part{&wanted, sizeof wanted};
  msghdr message{nullptr, 0, &part, 1, &rights, sizeof rights, 0};
};

}  // namespace gpuvm::preload

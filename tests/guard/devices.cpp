// Requests to drivers, Linux's own asynchronous I/O, and userfaultfd.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/fs.h>
#include <linux/userfaultfd.h>
#include <linux/videodev2.h>
#include <net/if.h>
#include <netinet/in.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <termios.h>

#include <cerrno>

#include "guard/fixtures.h"
#include "support/harness/left_alone.h"

using namespace support;

namespace {

constexpr Modes modes = mode::plain | mode::lazy_remap | mode::auto_gpu;
constexpr const char* unknown_control = "controls a device in a way that gpuvm does not know";

// /dev/null refuses every request, so it can stand in for any device: the guard acts before Linux does.
void refused(unsigned long request, void* argument) {
  static const int device = open("/dev/null", O_RDWR);
  REQUIRE(ioctl(device, request, argument) == -1 && errno == ENOTTY);
}

uint64_t number(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

CASE(controls, unknown_one_finds_no_page_protected, .modes = mode::plain | mode::lazy,
     .says = unknown_control) {
  const Scene scene;
  Word *array = scene.defer(1).data(), **inner = &array, ***outer = &inner;
  refused(_IOWR('z', 1, void*), static_cast<void*>(&outer));
  const Counters before = Counters::now();
  REQUIRE(holds(scene.words, 1));
  scene.words[middle] = 0;
  REQUIRE_THAT(before.since().faults, ==, 0);
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(controls, common_ones_fetch_nothing, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY), file = ScratchFile().descriptor;
  for (const int descriptor :
       {terminal, ends[0], socket_pair(SOCK_STREAM)[0], file, open("/dev/null", O_RDWR)}) {
    std::array<long, 32> room{};
    for (const unsigned long request : {TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO})
      ioctl(descriptor, request, room.data());
  }
  for (const int descriptor : {ends[0], socket_pair(SOCK_STREAM)[0], file}) {
    ifreq request{};
    for (const unsigned long kind :
         std::array<unsigned long, 3>{FS_IOC_GETFLAGS, SIOCGIFINDEX, _IOWR('z', 1, long)})
      ioctl(descriptor, kind, &request);
  }
  bystander.require_deferred();
}

CASE(controls, camera_keeps_its_planes, .modes = mode::plain | mode::lazy, .says = unknown_control) {
  const Scene scene;
  v4l2_plane plane{};
  plane.m.userptr = number(scene.defer(1).data());
  plane.length = array_bytes;
  v4l2_buffer frame{};
  frame.type = V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
  frame.memory = V4L2_MEMORY_USERPTR;
  frame.m.planes = &plane;
  frame.length = 1;
  const Bystander bystander(scene);
  refused(VIDIOC_QBUF, &frame);
  require_left_alone(scene, scene.words);
}

// As a statically linked libibverbs makes it: a header, and the command and its input as attributes.
CASE(controls, verbs_registration_keeps_only_its_range, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  constexpr uint64_t register_memory = 9;
  const std::array<uint64_t, 5> input{0, number(scene.defer(1).data()), array_bytes};
  std::array<uint64_t, 7> request{56 | 2UL << 48,      0, 0, 2 | 8 << 16, register_memory, sizeof input << 16,
                                  number(input.data())};
  refused(_IOWR(0x1b, 1, uint64_t[3]), request.data());
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(holds(scene.words, 1)));
  bystander.require_deferred();
  require_left_alone(scene, scene.words);
}

// Requests with the range in two attributes: Linux 6.17's own, and that of mlx5dv_devx_umem_reg.
CASE(controls, newer_registrations_keep_only_their_range, .modes = modes) {
  struct Form {
    uint64_t object, method, driver, address_id, descriptor_id;
  };
  const Scene first;
  const Bystander bystander(first);
  for (const Form form : {Form{UVERBS_OBJECT_MR, 5, 0, 4, 7},
                          Form{MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, RDMA_DRIVER_MLX5,
                               MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR + 5}}) {
    Scene scene = first;
    scene.words = heap_words(array_bytes);
    const auto request = [&](uint64_t attributes) {
      const uint64_t header = form.object << 16 | form.method << 32 | attributes << 48, id = form.address_id;
      std::array<uint64_t, 9> words{header, 0,           form.driver,       id, number(scene.words.data()),
                                    id + 1, array_bytes, form.descriptor_id};
      refused(_IOWR(0x1b, 1, uint64_t[3]), words.data());
    };
    scene.defer(1);
    REQUIRE_MOVES_AT_MOST(0, request(3));  // an offset in a device's memory
    request(2);
    REQUIRE_MOVES_AT_MOST(0, REQUIRE(holds(scene.words, 1)));
    require_left_alone(scene, scene.words);
  }
  bystander.require_deferred();
}

CASE(controls, option_that_is_read_may_point_to_an_array, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  const int any_socket = socket_pair(SOCK_STREAM)[0];
  constexpr int zero_copy_receive = 35;
  std::array<uint64_t, 8> option{0, 0, 0, number(scene.defer(1).data())};
  socklen_t size = sizeof option;
  REQUIRE(getsockopt(any_socket, IPPROTO_TCP, zero_copy_receive, option.data(), &size) == -1);
  require_left_alone(scene, scene.words);
  bystander.require_deferred();
}

CASE(controls, pointer_keeps_the_rest_of_its_allocation, .modes = modes) {
  static std::array<Word, 2 * array_words> static_words;
  const Scene scene;
  const int any_socket = socket_pair(SOCK_STREAM)[0];
  for (const Words words : {heap_words(2 * array_bytes), mapped_words(2 * array_bytes), Words(static_words)}) {
    const Word* aligned_by_hand = &words[16];
    REQUIRE(ioctl(any_socket, _IOW('z', 1, void*), &aligned_by_hand) == -1);
    require_left_alone(scene, words.last(array_words));
  }
}

CASE(controls, pointers_count_before_the_first_transfer, .modes = modes) {
  static const void* in_static_data = &in_static_data;
  const int any_socket = socket_pair(SOCK_STREAM)[0];
  const auto hand_over = [&](const void*& structure) {
    REQUIRE(ioctl(any_socket, _IOW('z', 1, void*), &structure) == -1);
  };
  hand_over(in_static_data);
  const Words words = heap_words(array_bytes);
  hand_over(in_static_data = words.data());
  require_left_alone(Scene(), words);
}

CASE(linux_aio, buffers_are_left_alone, .modes = modes) {
  const Scene scene, target = scene_over(heap_words(array_bytes));
  const Bystander bystander(scene);
  const ScratchFile file;
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 1, &context) != 0) skip("Linux's asynchronous I/O is not allowed here");
  const auto run = [&](uint16_t operation, const void* buffer, size_t count) {
    iocb request{}, *list = &request;
    request.aio_lio_opcode = operation;
    request.aio_fildes = file.descriptor;
    request.aio_buf = number(buffer);
    request.aio_nbytes = count;
    io_event event{};
    REQUIRE(syscall(SYS_io_submit, context, 1L, &list) == 1);
    REQUIRE(syscall(SYS_io_getevents, context, 1L, 1L, &event, nullptr) == 1 && event.res == array_bytes);
  };
  run(IOCB_CMD_PWRITE, scene.defer(1).data(), array_bytes);
  const iovec vector{target.defer(2).data(), array_bytes};
  run(IOCB_CMD_PREADV, &vector, 1);
  REQUIRE(holds(file.view, 1) && target.uploads_as(1));
  REQUIRE(syscall(SYS_io_submit, context, 1L, bad_address) == -1 && errno == EFAULT);
  require_left_alone(scene, scene.words);
  bystander.require_deferred();
}

CASE(userfaultfd, registered_range_is_left_alone, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  const int handler = static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api version{UFFD_API, 0, 0};
  if (handler < 0 || ioctl(handler, UFFDIO_API, &version) != 0) skip("userfaultfd is not allowed here");
  void* pages = mmap(nullptr, array_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Words words{static_cast<Word*>(pages), array_words};
  uffdio_register range{{number(pages), array_bytes}, UFFDIO_REGISTER_MODE_MISSING, 0};
  uffdio_copy copy{number(pages), number(scene.defer(1).data()), array_bytes, 0, 0};
  REQUIRE(ioctl(handler, UFFDIO_REGISTER, &range) == 0 && ioctl(handler, UFFDIO_COPY, &copy) == 0);
  REQUIRE(holds(words, 1));
  require_left_alone(scene, words);
  bystander.require_deferred();
}

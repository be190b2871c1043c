// Memory that io_uring uses is left alone, range by range.
#include <fcntl.h>
#include <sys/stat.h>

#include "guard/ring.h"
#include "support/harness/left_alone.h"

using namespace support;

namespace {

constexpr Modes modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

Scene with_new_array(Scene scene) {
  scene.words = heap_words(array_bytes);
  return scene;
}

void write_deferred(const Scene& any_scene, const Ring& ring, Word seed) {
  static const ScratchFile file;
  const Scene scene = with_new_array(any_scene);
  scene.defer(seed);
  const auto write = [&](io_uring_sqe* entry) {
    io_uring_prep_write(entry, file.descriptor, scene.words.data(), array_bytes, 0);
  };
  REQUIRE_THAT(ring.run(write), ==, array_bytes);
  REQUIRE(holds(file.view, seed));
}

// More than once around the queue.
void exercise(const Ring& ring) {
  const Scene scene;
  const Bystander bystander(scene);
  for (Word round = 0; round < 4; ++round) {
    write_deferred(scene, ring, round);
    for (int count = 0; count < 2; ++count) REQUIRE(ring.run(io_uring_prep_nop) == 0);
  }
  bystander.require_deferred();
}

void in_both_setups(unsigned flags) {
  const Ring small(Ring::unseen, flags), large(Ring::unseen, flags, 128);
  exercise(small);
  exercise(large);
  exercise(Ring(Ring::seen, flags));
}

void require_stepped_down(const Scene& scene) {
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(holds(scene.words, 1)));
  require_passed_through(with_new_array(scene), 2);
}

io_uring early_ring() {
  io_uring ring{};
  if (io_uring_queue_init(8, &ring, 0) != 0) skip("io_uring is not allowed here");
  return ring;
}

void require_registered(long result) {
  if (result < 0 && (result == -ENOMEM || errno == ENOMEM)) skip("RLIMIT_MEMLOCK is too low");
  REQUIRE_THAT(result, >=, 0);
}

void select_buffer(io_uring_sqe* entry, int file) {
  io_uring_prep_read(entry, file, nullptr, array_bytes, 0);
  entry->flags |= IOSQE_BUFFER_SELECT;
}

}  // namespace

CASE(ring_layouts, usual, .modes = modes) { in_both_setups(0); }
CASE(ring_layouts, without_array, .modes = modes) { in_both_setups(without_array); }
CASE(ring_layouts, wide_entries, .modes = modes) { in_both_setups(wide_entries); }
CASE(ring_layouts, wide_completions, .modes = modes) { in_both_setups(wide_entries | wide_completions); }

CASE(ring_layouts, rewinding, .modes = modes) {
  exercise(Ring(Ring::unseen, without_array | rewinding, 128));
  exercise(Ring(Ring::seen, without_array | rewinding));
}

CASE(ring_layouts, in_an_array, .modes = modes) {
  const Scene scene;
  const auto address = reinterpret_cast<uintptr_t>(inside<char>(scene.defer(1)));
  auto* memory = reinterpret_cast<char*>(address & -page_bytes);
  exercise(Ring(Ring::seen, in_user_memory, 8, memory));
  require_left_alone(scene, scene.words);
}

CASE(ring_layouts, named_by_index, .modes = modes) {
  Ring first(Ring::unseen), second(Ring::unseen);
  first.use_index(false);
  exercise(first);
  second.use_index(true);
  exercise(second);
}

CASE(ring_layouts, descriptor_is_reused, .modes = modes) {
  Scene().defer(1);
  for (const unsigned size : {8, 128}) {
    const Ring ring(Ring::seen, 0, size);
    exercise(ring);
    close(ring.descriptor);
  }
}

CASE(ring_buffers, registered_in_each_form, .modes = modes) {
  const Scene any_scene;
  const Bystander bystander(any_scene);
  const ScratchFile file;
  const Ring old(Ring::seen), tagged(Ring::seen);
  for (const int form : {0, 1, 2}) {
    const Scene scene = with_new_array(any_scene);
    const iovec buffer{scene.defer(1).data(), array_bytes};
    const io_uring_rsrc_register table{1, 0, 0, reinterpret_cast<uintptr_t>(&buffer), 0};
    const io_uring_rsrc_update2 change{0, 0, table.data, 0, 1, 0};
    if (form == 0) require_registered(old.register_with(IORING_REGISTER_BUFFERS, &buffer, 1));
    if (form == 1) require_registered(tagged.register_with(IORING_REGISTER_BUFFERS2, &table, sizeof table));
    if (form == 2)
      require_registered(tagged.register_with(IORING_REGISTER_BUFFERS_UPDATE, &change, sizeof change));
    require_left_alone(scene, scene.words);
    scene.produce(scene.words, form);
    const auto write = [&](io_uring_sqe* entry) {
      io_uring_prep_write_fixed(entry, file.descriptor, buffer.iov_base, array_bytes, 0, 0);
    };
    REQUIRE((form == 0 ? old : tagged).run(write) == array_bytes && holds(file.view, form));
  }
  bystander.require_deferred();
}

CASE(ring_buffers, registered_by_liburing_before_the_first_use, .modes = mode::plain | mode::lazy) {
  io_uring ring = early_ring();
  const Words words = heap_words(array_bytes);
  const iovec buffer{words.data(), array_bytes};
  require_registered(io_uring_register_buffers(&ring, &buffer, 1));
  const Scene scene;
  require_left_alone(scene, words);
  const ScratchFile file;
  io_uring_prep_write_fixed(io_uring_get_sqe(&ring), file.descriptor, scene.produce(words, 1).data(),
                            array_bytes, 0, 0);
  REQUIRE(io_uring_submit_and_wait(&ring, 1) == 1 && holds(file.view, 1));
}

CASE(ring_buffers, provided, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  const Ring ring;
  const ScratchFile file;
  scene.produce(file.view, 1);
  const auto provide = [&](io_uring_sqe* entry) {
    io_uring_prep_provide_buffers(entry, scene.defer(2).data(), array_bytes, 1, 0, 0);
  };
  REQUIRE(ring.run(provide) == 0);
  require_left_alone(scene, scene.words);
  REQUIRE(ring.run([&](io_uring_sqe* entry) { select_buffer(entry, file.descriptor); }) == array_bytes);
  REQUIRE(holds(scene.words, 1) && scene.uploads_as(1));
  bystander.require_deferred();
}

CASE(ring_entries, vectors_and_messages_in_arrays, .modes = modes) {
  const Scene scene, headers = with_new_array(scene), target = with_new_array(scene);
  const Bystander bystander(scene);
  const Ring ring;
  const auto [near, far] = socket_pair(SOCK_DGRAM);
  constexpr size_t bytes = 16 * KiB;
  auto* vectors = inside<iovec>(headers.words, 0);
  auto* message = inside<msghdr>(headers.words, 1);
  vectors[0] = {&scene.words[middle], bytes};
  vectors[1] = {&target.words[middle], bytes};
  *message = {nullptr, 0, &vectors[1], 1, nullptr, 0, 0};
  push_away(headers);
  target.defer(2);
  ring.submit([&, far = far](io_uring_sqe* entry) { io_uring_prep_recvmsg(entry, far, message, 0); });
  require_left_alone(scene, target.words);  // while the request waits
  scene.defer(1);
  REQUIRE(ring.run([&, near = near](io_uring_sqe* entry) {
    io_uring_prep_writev(entry, near, vectors, 1, 0);
  }) == bytes);
  REQUIRE(ring.result() == bytes && std::memcmp(&scene.words[middle], &target.words[middle], bytes) == 0);
  REQUIRE(holds(scene.words, 1));
  bystander.require_deferred();
}

CASE(ring_entries, paths_results_and_timeouts_in_arrays, .modes = modes) {
  const Scene paths, results = with_new_array(paths), times = with_new_array(paths),
                     waits = with_new_array(paths);
  const Bystander bystander(paths);
  const Ring ring;
  const char* path = std::strcpy(inside<char>(paths.words), "/dev/null");
  auto* timeout = new (inside<void>(times.words)) __kernel_timespec{0, 1};
  auto* patience = new (inside<void>(waits.words)) __kernel_timespec{0, 1};
  push_away(paths), push_away(times), push_away(waits);
  auto* status = inside<struct statx>(results.defer(1));
  REQUIRE(ring.run([&](io_uring_sqe* entry) {
    io_uring_prep_statx(entry, AT_FDCWD, path, 0, STATX_TYPE, status);
  }) == 0);
  REQUIRE(S_ISCHR(status->stx_mode));
  REQUIRE_THAT(ring.run([&](io_uring_sqe* entry) { io_uring_prep_timeout(entry, timeout, 0, 0); }), ==, -ETIME);
  const io_uring_getevents_arg extension{0, 0, 0, reinterpret_cast<uintptr_t>(patience)};
  REQUIRE(ring.enter(0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extension, sizeof extension) == -1 &&
          errno == ETIME);
  bystander.require_deferred();
}

CASE(ring_entries, bad_arguments_reach_linux, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  const Ring ring;
  const ScratchFile file;
  const auto* bad = reinterpret_cast<const iovec*>(bad_address);
  REQUIRE(ring.run([&](io_uring_sqe* entry) { io_uring_prep_readv(entry, file.descriptor, bad, 1, 0); }) ==
          -EFAULT);
  REQUIRE(ring.register_with(IORING_REGISTER_BUFFERS, bad, 1) == -1 && errno == EFAULT);
  REQUIRE(syscall(SYS_io_uring_setup, 1, bad) == -1 && errno == EFAULT);
  REQUIRE(syscall(SYS_io_uring_enter, -1, 1, 0, 0, 0, 0) == -1 && errno == EBADF);
  REQUIRE(ring.enter(1, 0, 0) == 0);
  bystander.require_deferred();
}

CASE(ring_limits, polling_thread, .modes = modes, .says = "polls the program's io_uring") {
  const Scene scene;
  scene.defer(1);
  const Ring ring(Ring::seen, IORING_SETUP_SQPOLL);
  require_stepped_down(scene);
}

CASE(ring_limits, early_polling_thread, .modes = mode::lazy_remap, .says = "polls the program's io_uring") {
  const Ring ring(Ring::unseen, IORING_SETUP_SQPOLL);
  require_passed_through(Scene(), 1);
}

CASE(ring_limits, early_request_that_waits, .modes = mode::lazy_remap, .says = "is waiting to use memory") {
  io_uring ring = early_ring();
  const Words words = heap_words(array_bytes);
  const auto [near, far] = socket_pair(SOCK_DGRAM);
  io_uring_prep_recv(io_uring_get_sqe(&ring), far, &words[middle], sizeof(Word), 0);
  REQUIRE(io_uring_submit(&ring) == 1);
  require_passed_through(scene_over(words), 1);
  const Word sent = 7;
  io_uring_cqe* completion = nullptr;
  REQUIRE(write(near, &sent, sizeof sent) > 0 && io_uring_wait_cqe(&ring, &completion) == 0 &&
          words[middle] == sent);
}

CASE(ring_limits, early_ring_without_descriptor, .modes = mode::lazy_remap, .says = "cannot read") {
  close(Ring(Ring::unseen).descriptor);
  require_passed_through(Scene(), 1);
}

CASE(ring_limits, unknown_operation, .modes = modes, .says = "an operation whose memory") {
  const Scene scene;
  scene.defer(1);
  REQUIRE(Ring().run([](io_uring_sqe* entry) { entry->opcode = 250; }) == -EINVAL);
  require_stepped_down(scene);
}

CASE(ring_limits, ring_of_buffers_once_it_is_used, .modes = modes, .says = "chooses among buffers") {
  const Scene scene;
  scene.defer(1);
  const Ring ring;
  constexpr unsigned buffer_ring = 22;
  void* page = mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::array<uint64_t, 5> description{reinterpret_cast<uintptr_t>(page), 1};
  if (ring.register_with(buffer_ring, description.data(), 1) != 0) skip("Linux has no rings of buffers");
  scene.defer(1);
  const ScratchFile file;
  REQUIRE(ring.run([&](io_uring_sqe* entry) { select_buffer(entry, file.descriptor); }) == -ENOBUFS);
  require_stepped_down(scene);
}

/* gpuvm keeps host arrays and device buffers coherent, and copies only the bytes that someone uses.
 *
 * Link an array to a buffer, and enqueue each kernel between gpuvm_kernel_begin and gpuvm_kernel_end: that is
 * one "use". The host reads and writes the array as ordinary memory. Any address inside an array names all of
 * it. All functions are thread-safe, and those that return int fail with a negative GPUVM_E* code.
 * The full reference is docs/api.md. */
#ifndef GPUVM_H
#define GPUVM_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUVM_PAGE_SIZE 4096 /* kept for old programs; gpuvm itself asks the system */
#define GPUVM_ALL_DEVICES (~0)

enum {
  GPUVM_NONE = 0,
  GPUVM_OPENCL = 0x1,
  GPUVM_CUDA = 0x2,
  GPUVM_API = 0x3,
  GPUVM_ON_HOST = 0x4,
  GPUVM_ON_DEVICE = 0x8,
  GPUVM_READ_ONLY = 0x10,
  GPUVM_WRITE_ONLY = 0x20,
  GPUVM_READ_WRITE = 0x30,
  GPUVM_STAT = 0x40,
  GPUVM_THREADS_BEFORE_INIT = 0x80,
  GPUVM_THREADS_AFTER_INIT = 0x100,
  GPUVM_WRITER_SIG_BLOCK = 0x200,
  GPUVM_UNLINK_NO_SYNC_BACK = 0x400,
  GPUVM_HOST_TO_DEVICE = 0x800,
  GPUVM_DEVICE_TO_HOST = 0x1000,
  GPUVM_MANAGED = 0x2000
};

enum {
  GPUVM_ERROR = -1,     /* a call out of order */
  GPUVM_ESALLOC = -2,   /* no memory or threads for the runtime */
  GPUVM_ENULL = -3,     /* a null pointer */
  GPUVM_EARG = -4,      /* a bad size, flag, device or buffer */
  GPUVM_ETWICE = -5,    /* allowed only once */
  GPUVM_ERANGE = -6,    /* overlaps a different array, or runs past its own */
  GPUVM_ELINK = -7,     /* already linked on that device */
  GPUVM_EHOSTPTR = -8,  /* no array holds that address */
  GPUVM_EDEVALLOC = -9, /* no memory on the device */
  GPUVM_EPROT = -10,    /* the memory cannot be protected */
  GPUVM_ENOLINK = -11,  /* not linked on that device */
  GPUVM_ESTATE = -12,   /* not possible in the present state */
  GPUVM_EAPI = -13      /* the device API is missing or failed */
};

enum {
  GPUVM_STAT_ENABLED = 1,        /* int: whether gpuvm_init had GPUVM_STAT, which the three times need */
  GPUVM_STAT_NDEVS = 2,          /* unsigned */
  GPUVM_STAT_COPY_TIME = 3,      /* double: seconds of copying, by device events */
  GPUVM_STAT_PAGEFAULTS = 4,     /* unsigned long long */
  GPUVM_STAT_HOST_COPY_TIME = 5, /* double: seconds of copying, by the host's clock */
  GPUVM_STAT_PAGEFAULT_TIME = 6, /* double: seconds in faults, without the copying */
  /* The rest are unsigned long long. */
  GPUVM_STAT_UPLOAD_BYTES = 7,
  GPUVM_STAT_DOWNLOAD_BYTES = 8,
  GPUVM_STAT_UPLOAD_BYTES_AVOIDED = 9, /* saved, against copying at every begin and end */
  GPUVM_STAT_DOWNLOAD_BYTES_AVOIDED = 10,
  GPUVM_STAT_EVICTIONS = 11,
  GPUVM_STAT_DEFERRED_TRANSFERS = 12,
  GPUVM_STAT_DEVICE_COPY_BYTES = 13, /* copied between device buffers */
  GPUVM_STAT_PINNED_BYTES = 14,      /* moved directly to or from pinned arrays */
  GPUVM_STAT_CACHED_BYTES = 15,      /* device memory that gpuvm holds now for GPUVM_MANAGED links */
  GPUVM_STAT_UPLOAD_BYTES_REQUESTED = 16,
  GPUVM_STAT_DOWNLOAD_BYTES_REQUESTED = 17,
  GPUVM_STAT_TRANSFERS = 18,       /* copies that a preloaded program has asked for */
  GPUVM_STAT_PEAK_HOST_BYTES = 19, /* the most memory that gpuvm has held beyond the program's */
  GPUVM_STAT_PEAK_DEVICE_BYTES = 20
};

enum {
  GPUVM_CTL_COLLECTOR_SIGNAL = 1, /* a garbage collector's signal for stopping threads (default SIGPWR) */
  GPUVM_CTL_BLOCK_COLLECTOR = 2,  /* 1 (default): block that signal while a thread holds a gpuvm lock */
  GPUVM_CTL_SYNC_AT_UNLINK = 3,   /* 1 (default): gpuvm_unlink syncs the array to the host */
  GPUVM_CTL_PUBLISHER = 4,        /* how protected pages are filled: GPUVM_PUBLISHER_* */
  GPUVM_CTL_DEVICE_BUDGET = 5,    /* bytes that gpuvm may allocate on each device; -1 for the default */
  GPUVM_CTL_PIN_BUDGET = 6,       /* bytes of the program's memory that gpuvm may pin */
  GPUVM_CTL_POLICY = 7,           /* GPUVM_POLICY_* */
  GPUVM_CTL_PRINT_ERRORS = 8,     /* 1: also print each failure on stderr */
  GPUVM_CTL_PIN_FOR_CUDA = 9      /* has no effect: arrays are pinned under CUDA too */
};

enum { GPUVM_PUBLISHER_REMAP = 0, GPUVM_PUBLISHER_STOP = 1 };
enum { GPUVM_POLICY_AUTO = 0, GPUVM_POLICY_LAZY = 1, GPUVM_POLICY_OFF = 2 };

/* Returns 1. */
int gpuvm_library_exists(void);

/* Optional. Call it with GPUVM_THREADS_BEFORE_INIT before opening the device API and with
 * GPUVM_THREADS_AFTER_INIT afterwards: gpuvm never stops the driver's threads, created in between. */
int gpuvm_pre_init(int flags);

/* With GPUVM_OPENCL, devs holds a command queue for each device. With GPUVM_CUDA, devs is ignored, the devices
 * are the first ndevs ordinals, and the legacy default stream takes that queue's place. Other flags:
 * GPUVM_STAT, GPUVM_WRITER_SIG_BLOCK, GPUVM_UNLINK_NO_SYNC_BACK. May be retried after a failure. */
int gpuvm_init(unsigned ndevs, void** devs, int flags);

/* Links an array of any size and alignment to a buffer on one device, or on GPUVM_ALL_DEVICES. GPUVM_ON_HOST or
 * GPUVM_ON_DEVICE says which of the two holds the data. With GPUVM_HOST_TO_DEVICE or GPUVM_DEVICE_TO_HOST
 * nothing is ever copied the other way. With GPUVM_MANAGED, devbuf is null and gpuvm's cache provides the
 * buffer. */
int gpuvm_link(void* hostptr, size_t nbytes, unsigned idev, void* devbuf, int flags);

/* Links an array to all of an OpenCL image. The pitches are the array's, in bytes; 0 means no padding. */
int gpuvm_link_image(void* hostptr, size_t nbytes, size_t row_pitch, size_t slice_pitch, unsigned idev,
                     void* image, int flags);

/* Returns the linked buffer, with no offset added, or null. A managed buffer is valid only inside a use. */
void* gpuvm_xlate(void* hostptr, unsigned idev);

/* Makes the device's copy current for a kernel that uses it GPUVM_READ_ONLY, GPUVM_READ_WRITE or
 * GPUVM_WRITE_ONLY (the kernel overwrites all of it, so nothing is uploaded). Calls nest. */
int gpuvm_kernel_begin(void* hostptr, unsigned idev, int flags);

/* Ends a use. Its kernel must have finished, or be in the queue given to gpuvm_init. Waits for the kernel if it
 * wrote an array that has edges (a partial first or last page), or whose pages cannot be protected. */
int gpuvm_kernel_end(void* hostptr, unsigned idev);

/* The same pair for a kernel that uses only these bytes of an array; its end names the same bytes. Meanwhile
 * the host and other devices may use the rest. */
int gpuvm_kernel_begin_range(void* ptr, size_t nbytes, unsigned idev, int flags);
int gpuvm_kernel_end_range(void* ptr, size_t nbytes, unsigned idev);

/* The same calls for a kernel in any queue or stream of the device. Begin makes that queue, not the host, wait
 * for earlier kernels and copies of the array. End names the same queue, and counts everything now in it as
 * part of the use. */
int gpuvm_kernel_begin_on(void* hostptr, unsigned idev, int flags, void* queue);
int gpuvm_kernel_end_on(void* hostptr, unsigned idev, void* queue);
int gpuvm_kernel_begin_range_on(void* ptr, size_t nbytes, unsigned idev, int flags, void* queue);
int gpuvm_kernel_end_range_on(void* ptr, size_t nbytes, unsigned idev, void* queue);

typedef struct gpuvm_event_handle* gpuvm_event;

/* Creates an event that completes after everything now in the queue. */
int gpuvm_event_record(unsigned idev, void* queue, gpuvm_event* event);

/* Makes later commands in the queue wait for the event, which may be from any device or context. */
int gpuvm_queue_wait(unsigned idev, void* queue, gpuvm_event event);

/* Query returns 1 if the event has completed, 0 if not, or an error code. Wait blocks until it has. */
int gpuvm_event_query(gpuvm_event event);
int gpuvm_event_wait(gpuvm_event event);

/* Frees the event, even while queues still wait for it. Null is allowed. */
int gpuvm_event_release(gpuvm_event event);

/* Returns at once, and downloads these bytes of an array when their kernels have finished. */
int gpuvm_fetch_async(void* ptr, size_t nbytes, gpuvm_event* event);

/* Sets a hook that edits each download of the array, for example to translate pointers. The array is then
 * downloaded whole into `copy`, and appears at hostptr after the hook returns. Uploads undo the hook's changes.
 * The hook may run on any thread until the last unlink, and must not call gpuvm or touch a linked array. */
typedef void (*gpuvm_post_copy)(void* copy, const void* hostptr, size_t nbytes, void* context);
int gpuvm_set_post_copy(void* hostptr, gpuvm_post_copy hook, void* context);

/* Uploads these bytes of an array now, while earlier kernels run, so that a later begin need not. */
int gpuvm_prefetch(void* ptr, size_t nbytes, unsigned idev);

/* Syncs the array to the host and ends the link. The caller still owns the buffer. */
int gpuvm_unlink(void* hostptr, unsigned idev);

/* GPUVM_ON_DEVICE: drops the device's data without copying it; the host keeps whatever bytes it has.
 * GPUVM_ON_HOST: drops the host's changes, and keeps the device's bytes. */
int gpuvm_discard(void* ptr, int flags, unsigned dev);

/* Syncs these bytes to the host before an access that gpuvm cannot see, such as a raw system call. They stay
 * readable (GPUVM_READ_ONLY) or writable (other usages) until the array's next use. Ignores unlinked memory. */
int gpuvm_settle(void* ptr, size_t nbytes, int usage);

/* Returns zeroed memory that has its pages to itself, so an array that fills it has no edges, whatever its
 * size. Returns null on failure. */
void* gpuvm_alloc(size_t nbytes);

/* Frees memory from gpuvm_alloc, and ends its links without copying. Null is allowed. */
int gpuvm_free(void* ptr);

/* Return what a code means, and the cause of the calling thread's last failure ("" if it has had none). */
const char* gpuvm_strerror(int code);
const char* gpuvm_error_detail(void);

/* Stores a GPUVM_CTL_* parameter's value in *old_value, then sets it to *new_value. One may be null. */
int gpuvm_ctl(int parameter, ptrdiff_t* old_value, const ptrdiff_t* new_value);

/* Stores a GPUVM_STAT_* figure in *value. */
int gpuvm_stat(int parameter, void* value);

#ifdef __cplusplus
}
#endif

#endif

#pragma once

#include <cuda.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>

#include "backends/cuda/library.h"
#include "core/sizes.h"

namespace ferrule::cuda {

struct Driver {
  Library library{"libcuda.so.1", "install NVIDIA's driver"};
  FERRULE_IMPORT(cuGetErrorString);
  FERRULE_IMPORT(cuInit);
  FERRULE_IMPORT(cuDriverGetVersion);
  FERRULE_IMPORT(cuDeviceGet);
  FERRULE_IMPORT(cuDeviceGetName);
  FERRULE_IMPORT(cuDeviceGetAttribute);
  FERRULE_IMPORT(cuDevicePrimaryCtxRetain);
  FERRULE_IMPORT(cuCtxPushCurrent);
  FERRULE_IMPORT(cuCtxPopCurrent);
  FERRULE_IMPORT(cuStreamCreate);
  FERRULE_IMPORT(cuStreamDestroy);
  FERRULE_IMPORT(cuStreamSynchronize);
  FERRULE_IMPORT(cuStreamWaitEvent);
  FERRULE_IMPORT(cuStreamBeginCapture);
  FERRULE_IMPORT(cuStreamEndCapture);
  FERRULE_IMPORT(cuEventCreate);
  FERRULE_IMPORT(cuEventDestroy);
  FERRULE_IMPORT(cuEventRecord);
  FERRULE_IMPORT(cuMemAlloc);
  FERRULE_IMPORT(cuMemFree);
  FERRULE_IMPORT(cuMemAllocHost);
  FERRULE_IMPORT(cuMemFreeHost);
  FERRULE_IMPORT(cuMemcpyHtoDAsync);
  FERRULE_IMPORT(cuMemcpyDtoHAsync);
  FERRULE_IMPORT(cuMemcpyDtoDAsync);
  FERRULE_IMPORT(cuMemsetD8Async);
  FERRULE_IMPORT(cuPointerGetAttributes);
  FERRULE_IMPORT(cuModuleLoadData);
  FERRULE_IMPORT(cuModuleUnload);
  FERRULE_IMPORT(cuModuleGetFunction);
  FERRULE_IMPORT(cuLaunchKernel);
  FERRULE_IMPORT(cuGraphInstantiateWithFlags);
  FERRULE_IMPORT(cuGraphDestroy);
  FERRULE_IMPORT(cuGraphExecDestroy);
  FERRULE_IMPORT(cuGraphLaunch);
};

/// What kernels tell the host. It matches `Status` in kernels/threads.cuh.
struct Status {
  int64_t has_overflowed;
  int64_t failed_step;  ///< Counted from 1.
  int64_t index;
  int64_t size;  ///< That the index was out of, or -1 for a division by zero.
};

/// Puts work on the card's stream.
using Work = std::function<void()>;

/// The first GPU, with one stream on it. What it hands out keeps it alive, and may be dropped on any thread.
class Card : public std::enable_shared_from_this<Card> {
 public:
  /// Fails if there is no driver or no GPU that will do.
  Card();

  /// While a scope lives, the thread may use the card.
  class Scope {
   public:
    explicit Scope(const Card& card) : card_(card) { card.driver.cuCtxPushCurrent(card.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      CUcontext popped = nullptr;
      card_.driver.cuCtxPopCurrent(&popped);
    }

   private:
    const Card& card_;
  };

  void check(CUresult result, std::string_view what) const;

  /// Owns a handle of the driver or of a library, and releases it within a scope.
  template <class Handle, class Release>
  std::shared_ptr<Handle> own(Handle* handle, Release release) {
    return {handle, [card = shared_from_this(), release](Handle* held) mutable {
              const Scope scope(*card);
              release(held);
            }};
  }

  std::shared_ptr<std::byte> allocate(size_t bytes);
  /// A tensor on the card, in memory that an earlier one may have had.
  Tensor tensor(DType dtype, const Sizes& shape);
  bool holds(const void* address) const;

  /// Each side may be on the host or, at least one of them, on the card. A copy to the host is done after `wait`.
  void copy(std::byte* to, const std::byte* from, size_t bytes) const;
  void fill(std::byte* to, uint8_t byte, size_t bytes) const;
  void wait() const;

  /// Makes the stream wait for what a caller has queued on the legacy default stream. Tensors that are made until
  /// `end_exchange` may go to that caller, whose kernels may read them after they are dropped; so their memory is used
  /// again only within such an exchange.
  void begin_exchange();
  void end_exchange() { is_exchanging_ = false; }

  /// Records work as a CUDA graph, and returns what replays it.
  Work record(const Work& work);

  CUstream stream() const { return stream_.get(); }
  Status& status() const { return *status_; }

  Driver driver;
  std::string name;
  int architecture = 0;  ///< Such as 90.
  /// Whether the card's memory counts against the thread's `MemoryBudget`.
  bool is_budgeted = false;

 private:
  using Blocks = std::multimap<size_t, std::shared_ptr<std::byte>>;

  std::shared_ptr<std::byte> new_block(size_t bytes);

  CUcontext context_ = nullptr;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> event_;
  std::shared_ptr<Status> status_;
  bool is_exchanging_ = false;
  std::mutex idle_mutex_;
  std::array<Blocks, 2> idle_;  ///< Outside and within exchanges.
};

}  // namespace ferrule::cuda

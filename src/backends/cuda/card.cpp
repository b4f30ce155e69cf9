#include "backends/cuda/card.h"

#include "core/memory.h"

namespace ferrule::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr size_t kMostIdleBlocks = 64;

CUdeviceptr on_card(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace

Card::Card() {
  const CUresult started = driver.cuInit(0);
  expect(started != CUDA_ERROR_NO_DEVICE, R"(the device "cuda" needs an NVIDIA GPU, and the driver finds none)");
  check(started, "starting NVIDIA's driver");
  int version = 0;
  check(driver.cuDriverGetVersion(&version), "reading the driver's version");
  expect(version / 1000 >= CUDA_VERSION / 1000, "NVIDIA's driver supports CUDA {}, and the plug-in needs CUDA {}",
         version / 1000, CUDA_VERSION / 1000);

  CUdevice device = 0;
  std::array<char, 256> text = {};
  check(driver.cuDeviceGet(&device, 0), "opening the GPU");
  check(driver.cuDeviceGetName(text.data(), text.size() - 1, device), "opening the GPU");
  name = text.data();
  for (const auto part : {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
    int digit = 0;
    check(driver.cuDeviceGetAttribute(&digit, part, device), "opening the GPU");
    architecture = 10 * architecture + digit;
  }
  expect(architecture >= kOldestArchitecture, "the {} is too old: its compute capability is below 7.5", name);
  // It is the context that other libraries use too. It is never released, since making it again takes long.
  check(driver.cuDevicePrimaryCtxRetain(&context_, device), "opening the GPU");

  const Scope scope(*this);
  const auto releasing = [this](auto release) {
    return [this, release](auto* handle) {
      const Scope releasing_scope(*this);
      release(handle);
    };
  };
  CUstream stream = nullptr;
  check(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  stream_ = {stream, releasing(driver.cuStreamDestroy)};
  CUevent event = nullptr;
  check(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "making an event");
  event_ = {event, releasing(driver.cuEventDestroy)};
  void* status = nullptr;
  check(driver.cuMemAllocHost(&status, sizeof(Status)), "pinning memory");
  status_ = {new (status) Status(), releasing(driver.cuMemFreeHost)};
}

void Card::check(CUresult result, std::string_view what) const {
  if (result == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  driver.cuGetErrorString(result, &cause);
  fail("{} failed: {} (CUDA error {})", what, cause != nullptr ? cause : "unknown", static_cast<int>(result));
}

std::shared_ptr<std::byte> Card::new_block(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  const std::shared_ptr<MemoryBudget> budget = is_budgeted ? MemoryBudget::charge(bytes) : nullptr;
  CUdeviceptr address = 0;
  CUresult result = driver.cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    const std::scoped_lock lock(idle_mutex_);
    idle_ = {};
    result = driver.cuMemAlloc(&address, bytes);
  }
  if (result != CUDA_SUCCESS && budget) budget->refund(bytes);
  expect(result != CUDA_ERROR_OUT_OF_MEMORY, "out of memory: the {} has no room for {} more bytes", name, bytes);
  check(result, "allocating on the GPU");
  return {reinterpret_cast<std::byte*>(address), [this, budget, bytes](std::byte* block) {
            const Scope scope(*this);
            driver.cuMemFree(on_card(block));
            if (budget) budget->refund(bytes);
          }};
}

std::shared_ptr<std::byte> Card::allocate(size_t bytes) {
  const std::shared_ptr<std::byte> block = new_block(bytes);
  return own(block.get(), [held = block](std::byte*) mutable { held.reset(); });
}

Tensor Card::tensor(DType dtype, const Sizes& shape) {
  const size_t bytes = checked_mul(product(shape), static_cast<int64_t>(size_of(dtype)));
  Blocks& idle = idle_.at(is_exchanging_ ? 1 : 0);
  std::unique_lock lock(idle_mutex_);
  const auto found = idle.extract(bytes);
  lock.unlock();
  const std::shared_ptr<std::byte> block = found ? found.mapped() : new_block(bytes);
  const auto keep = [this, &idle, bytes, held = block](std::byte*) mutable {
    const std::scoped_lock keeping(idle_mutex_);
    if (idle.size() == kMostIdleBlocks) idle.clear();
    idle.emplace(bytes, std::move(held));
  };
  return Tensor::borrow(dtype, shape, block.get(), own(block.get(), keep));
}

bool Card::holds(const void* address) const {
  // Unlike the call for one attribute, this one takes an address that CUDA does not know as no error.
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* place = &type;
  return address != nullptr && driver.cuPointerGetAttributes(1, &attribute, &place, on_card(address)) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE;
}

void Card::copy(std::byte* to, const std::byte* from, size_t bytes) const {
  if (bytes == 0) return;
  if (!holds(from)) return check(driver.cuMemcpyHtoDAsync(on_card(to), from, bytes, stream()), "copying to the GPU");
  if (!holds(to)) return check(driver.cuMemcpyDtoHAsync(to, on_card(from), bytes, stream()), "copying from the GPU");
  check(driver.cuMemcpyDtoDAsync(on_card(to), on_card(from), bytes, stream()), "copying on the GPU");
}

void Card::fill(std::byte* to, uint8_t byte, size_t bytes) const {
  check(driver.cuMemsetD8Async(on_card(to), byte, bytes, stream()), "filling memory on the GPU");
}

void Card::wait() const { check(driver.cuStreamSynchronize(stream()), "running on the GPU"); }

void Card::begin_exchange() {
  check(driver.cuEventRecord(event_.get(), CU_STREAM_LEGACY), "waiting for the caller's stream");
  check(driver.cuStreamWaitEvent(stream(), event_.get(), 0), "waiting for the caller's stream");
  is_exchanging_ = true;
}

Work Card::record(const Work& work) {
  // The relaxed mode lets a library allocate on first use, and lets other threads carry on.
  check(driver.cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_RELAXED), "recording a CUDA graph");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = driver.cuStreamEndCapture(stream(), &graph);
  const auto recorded = graph != nullptr ? own(graph, driver.cuGraphDestroy) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check(ended, "recording a CUDA graph");
  CUgraphExec ready = nullptr;
  check(driver.cuGraphInstantiateWithFlags(&ready, graph, 0), "instantiating a CUDA graph");
  return [this, held = own(ready, driver.cuGraphExecDestroy)] {
    check(driver.cuGraphLaunch(held.get(), stream()), "launching a CUDA graph");
  };
}

}  // namespace ferrule::cuda

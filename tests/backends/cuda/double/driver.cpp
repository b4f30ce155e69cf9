// An empty CUDA_VISIBLE_DEVICES hides the card, and FERRULE_DOUBLE_BYTES is the most that one allocation gets.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "double.h"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph_st* recording = nullptr;
};
struct CUmod_st {
  void* library;
};
struct CUfunc_st {
  void (*run)(void** arguments);
  unsigned parameters;
  unsigned most_threads;
};

namespace ferrule::testing {
namespace {

std::recursive_mutex mutex;
std::map<uintptr_t, size_t> allocations;
std::vector<std::function<void()>> queue;
thread_local int contexts = 0;

std::unique_lock<std::recursive_mutex> enter() {
  require(contexts > 0, "no context is current");
  return std::unique_lock(mutex);
}

void drain() {
  const auto lock = enter();
  for (const auto& work : std::exchange(queue, {})) work();
}

void* address_of(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

bool is_on_card(const void* address, size_t bytes) {
  const auto lock = enter();
  const auto first = reinterpret_cast<uintptr_t>(address);
  auto next = allocations.upper_bound(first);
  return next != allocations.begin() && (--next, first + bytes <= next->first + next->second);
}

template <class T>
CUresult give(T* place, T value) {
  *place = value;
  return CUDA_SUCCESS;
}

template <class T>
CUresult destroy(T* handle) {
  drain();
  delete handle;
  return CUDA_SUCCESS;
}

}  // namespace

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "CUDA was misused: %s\n", what);
  std::abort();
}

void enqueue(const void* stream, std::function<void()> work) {
  const auto lock = enter();
  require(stream != nullptr, "work was put on the default stream");
  CUgraph_st* recording = static_cast<const CUstream_st*>(stream)->recording;
  (recording != nullptr ? recording->work : queue).push_back(std::move(work));
}

void require_on_card(const void* address, size_t bytes) {
  require(is_on_card(address, bytes), "a range is not on the card");
}

}  // namespace ferrule::testing

using namespace ferrule::testing;

CUresult cuGetErrorString(CUresult, const char** text) { return give<const char*>(text, "an error of the double"); }
CUresult cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && visible[0] == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::snprintf(name, length, "test double");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, reinterpret_cast<CUcontext>(&queue));
}
CUresult cuCtxPushCurrent(CUcontext context) { return give(&contexts, contexts + (context != nullptr ? 1 : 0)); }
CUresult cuCtxPopCurrent(CUcontext*) { return give(&contexts, contexts - 1); }

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, new CUstream_st); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) {
  require(stream->recording == nullptr, "a stream was waited for while it was recorded");
  drain();
  return CUDA_SUCCESS;
}
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent* event, unsigned) { return give<CUevent>(event, nullptr); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return give(&stream->recording, new CUgraph_st); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return give(graph, std::exchange(stream->recording, nullptr));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return give(ready, new CUgraphExec_st{*graph});
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  for (const auto& work : graph->work) enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto lock = enter();
  const char* most = std::getenv("FERRULE_DOUBLE_BYTES");
  void* block = nullptr;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if ((most != nullptr && bytes > std::stoul(most)) || posix_memalign(&block, 256, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(block, 0xff, std::min<size_t>(bytes, 8 << 20));
  allocations[*address = reinterpret_cast<uintptr_t>(block)] = bytes;
  return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) {
  const auto lock = enter();
  drain();
  require(allocations.erase(address) == 1, "what was freed is no allocation");
  std::free(address_of(address));
  return CUDA_SUCCESS;
}
CUresult cuMemAllocHost(void** address, size_t bytes) { return give(address, std::malloc(bytes)); }
CUresult cuMemFreeHost(void* address) {
  std::free(address);
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr address) {
  require(count == 1 && attributes[0] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, "an unknown attribute of a pointer");
  return give<unsigned>(static_cast<unsigned*>(data[0]), is_on_card(address_of(address), 1) ? CU_MEMORYTYPE_DEVICE : 0);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  enqueue(stream, [=] {
    require_on_card(address_of(from), bytes);
    std::memcpy(to, address_of(from), bytes);
  });
  return CUDA_SUCCESS;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  require_on_card(address_of(to), bytes);
  enqueue(stream, [=] { std::memcpy(address_of(to), from, bytes); });
  return CUDA_SUCCESS;
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  require_on_card(address_of(to), bytes);
  return cuMemcpyDtoHAsync(address_of(to), from, bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  require_on_card(address_of(to), bytes);
  enqueue(stream, [=] { std::memset(address_of(to), byte, bytes); });
  return CUDA_SUCCESS;
}

/// The image is its length and then a shared library.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  size_t bytes = 0;
  std::memcpy(&bytes, image, sizeof bytes);
  std::string path = std::filesystem::temp_directory_path() / "ferrule-XXXXXX";
  const int file = mkstemp(path.data());
  require(write(file, static_cast<const char*>(image) + sizeof bytes, bytes) == static_cast<ssize_t>(bytes), "no room");
  void* library = dlopen(path.c_str(), RTLD_NOW);
  close(file);
  unlink(path.c_str());
  if (library == nullptr) require(false, dlerror());
  *static_cast<Machine**>(dlsym(library, "machine")) = &machine();
  return give(module, new CUmod_st{library});
}
CUresult cuModuleUnload(CUmodule module) {
  drain();
  dlclose(module->library);
  return destroy(module);
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(dlsym(module->library, (std::string(name) + "_entry").c_str()));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** places, void**) {
  require(blocks > 0 && grid_y * grid_z * block_y * block_z == 1 && shared == 0, "the grid is not a line");
  require(threads % 32 == 0 && threads > 0 && threads <= function->most_threads, "a block has the wrong size");
  require(function->parameters * sizeof(int64_t) <= 4096, "a kernel has too many parameters");
  std::vector<int64_t> arguments;
  for (unsigned i = 0; i < function->parameters; ++i) arguments.push_back(*static_cast<int64_t*>(places[i]));
  enqueue(stream, [=]() mutable {
    std::vector<void*> own_places;
    for (int64_t& argument : arguments) own_places.push_back(&argument);
    run_grid(blocks, threads, [&] { function->run(own_places.data()); });
  });
  return CUDA_SUCCESS;
}

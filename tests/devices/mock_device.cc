// A Paddle custom device, "mock", over host memory, so that tests take an accelerator's way through Paddle.
//
// Its kernels call the CPU's. With MOCK_DEVICE_BARE set it has none, and Paddle falls back to the CPU.
// Its all-reduce goes through shared memory, and like an XPU's it has no float64.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <map>
#include <set>

#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/backends/device_ext.h"
#include "paddle/phi/core/compat/convert_utils.h"
#include "paddle/phi/core/custom_kernel.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"

namespace {

constexpr char kType[] = "mock";
constexpr size_t kDevices = 4, kSlotBytes = 1 << 20;
thread_local int current_device = 0;

// With MOCK_DEVICE_TRACE set, each process writes a line for every kernel and collective that it runs.
void Trace(const std::string& line) {
  static const char* prefix = getenv("MOCK_DEVICE_TRACE");
  if (!prefix) return;
  static std::ofstream file(prefix + std::to_string(getpid()));
  file << line << std::endl;
}

// Kernels

using Memory = std::shared_ptr<phi::Allocation>;

// The same bytes, said to be in another place.
struct View : phi::Allocation {
  View(Memory of, phi::Place place) : Allocation(of->ptr(), of->size(), place), original(of) {}
  Memory original;
};

template <typename From, typename To>
phi::DenseTensor Converted(const phi::DenseTensor& from, phi::DeviceContext* cpu) {
  phi::DenseTensor to;
  To* numbers = static_cast<To*>(cpu->Alloc(&to.Resize(from.dims()), phi::CppTypeToDataType<To>::Type()));
  auto* source = static_cast<const From*>(from.data());
  for (int64_t i = 0; i < from.numel(); ++i) numbers[i] = static_cast<To>(source[i]);
  return to;
}

// With `widen`, `kernel` is the float32 one and stands in for a float16 one.
void RunOnHost(const phi::Kernel& kernel, bool widen, phi::KernelContext* given) {
  const phi::Place device = given->dev_ctx_->GetPlace();
  auto* cpu = phi::DeviceContextPool::Instance().Get(phi::CPUPlace());
  std::map<phi::Allocation*, Memory> views;
  std::map<const phi::TensorBase*, phi::DenseTensor> twins;
  auto twin_of = [&](const phi::TensorBase* tensor, bool is_input) {
    auto [entry, is_new] = twins.try_emplace(tensor, *static_cast<const phi::DenseTensor*>(tensor));
    phi::DenseTensor& twin = entry->second;
    if (is_new && twin.holder_) {
      Memory& view = views[twin.holder_.get()];
      if (!view) view = std::make_shared<View>(twin.holder_, phi::CPUPlace());
      twin.holder_ = view;
    }
    if (widen && twin.dtype() == phi::DataType::FLOAT16) {
      if (is_input && twin.initialized()) twin = Converted<phi::float16, float>(twin, cpu);
      if (!is_input) twin.holder_ = nullptr;
      twin.meta_.dtype = phi::DataType::FLOAT32;
    }
    return &twin;
  };
  phi::KernelContext context = *given;
  context.dev_ctx_ = cpu;
  for (auto& input : context.inputs_)
    if (input) input = twin_of(input, true);
  for (auto& output : context.outputs_)
    if (output) output = twin_of(output, false);
  kernel(&context);
  for (auto* output : given->outputs_) {
    if (!output) continue;
    auto* result = static_cast<phi::DenseTensor*>(output);
    phi::DenseTensor made = twins.at(output);
    if (!made.holder_) continue;
    if (widen && result->dtype() == phi::DataType::FLOAT16) made = Converted<float, phi::float16>(made, cpu);
    auto* view = dynamic_cast<View*>(made.holder_.get());
    result->meta_ = made.meta_;
    result->holder_ =
        view && view->original->place() == device ? view->original : std::make_shared<View>(made.holder_, device);
  }
}

void RegisterKernel(const std::string& name, phi::DataType dtype) {
  const phi::Backend backend = phi::TransToPhiBackend(phi::CustomPlace(kType, 0));
  auto& known = phi::KernelFactory::Instance().kernels().at(name);
  auto find = [&](phi::Backend in, phi::DataType of) { return known.find({in, phi::DataLayout::ALL_LAYOUT, of}); };
  if (find(phi::Backend::CUSTOM, dtype) != known.end()) return;  // Paddle has one for all plug-ins
  auto found = find(phi::Backend::CPU, dtype);
  const bool widen = found == known.end() && dtype == phi::DataType::FLOAT16;
  if (widen) found = find(phi::Backend::CPU, phi::DataType::FLOAT32);
  if (found == known.end()) return;
  const phi::Kernel on_cpu = found->second;
  phi::Kernel kernel = on_cpu;
  kernel.fn_ = [=](phi::KernelContext* context) {
    Trace(name + " " + phi::DataTypeToString(dtype));
    RunOnHost(on_cpu, widen, context);
  };
  auto move_to_device = [&](auto& arguments) {
    for (auto& argument : arguments) {
      if (argument.backend == phi::Backend::CPU) argument.backend = backend;
      if (widen && argument.dtype == phi::DataType::FLOAT32) argument.dtype = phi::DataType::UNDEFINED;
    }
  };
  move_to_device(kernel.mutable_args_def()->input_defs());
  move_to_device(kernel.mutable_args_def()->output_defs());
  phi::CustomKernelMap::Instance().RegisterCustomKernel(name, {backend, phi::DataLayout::ALL_LAYOUT, dtype}, kernel);
}

void RegisterKernels() {
  if (getenv("MOCK_DEVICE_BARE")) return;
  const std::set<std::string> host_only = {"data", "feed", "fetch", "full_int_array", "memcpy", "memcpy_d2h", "memcpy_h2d"};
  using T = phi::DataType;
  for (auto& [name, _] : phi::KernelFactory::Instance().kernels())
    for (T dtype : {T::FLOAT16, T::FLOAT32, T::FLOAT64, T::INT32, T::INT64, T::UINT8, T::BOOL})
      if (!host_only.count(name)) RegisterKernel(name, dtype);
}

// Collectives

struct Board {
  std::atomic<size_t> arrivals;
  alignas(8) char slots[kDevices][kSlotBytes];
};

struct Communicator {
  Board* board;
  size_t rank, ranks, barriers = 0;

  void Barrier() {
    ++board->arrivals;
    for (++barriers; board->arrivals < barriers * ranks;) usleep(100);
  }

  template <typename T>
  C_Status Reduce(const void* own, void* result, size_t count, C_CCLReduceOp how) {
    for (size_t done = 0, step = kSlotBytes / sizeof(T); done < count; done += step) {
      const size_t length = std::min(step, count - done);
      memcpy(board->slots[rank], static_cast<const T*>(own) + done, length * sizeof(T));
      Barrier();
      for (size_t i = 0; i < length; ++i) {
        T total = reinterpret_cast<T*>(board->slots[0])[i];
        for (size_t other = 1; other < ranks; ++other) {
          const T next = reinterpret_cast<T*>(board->slots[other])[i];
          total = how == SUM ? total + next : std::max(total, next);
        }
        static_cast<T*>(result)[done + i] = total;
      }
      Barrier();
    }
    return C_SUCCESS;
  }
};

constexpr size_t kIdBytes = 64;  // an id is the name of the shared memory

C_Status NewId(C_CCLRootId* id) {
  static int made = 0;
  snprintf(static_cast<char*>(id->data), id->sz, "/mock_device_%d_%d", getpid(), made++);
  return C_SUCCESS;
}

C_Status Join(size_t ranks, C_CCLRootId* id, size_t rank, C_CCLComm* handle) {
  const char* name = static_cast<char*>(id->data);
  const int file = shm_open(name, O_CREAT | O_RDWR, 0600);
  if (file < 0 || ftruncate(file, sizeof(Board))) return C_FAILED;
  void* board = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (board == MAP_FAILED) return C_FAILED;
  auto* communicator = new Communicator{static_cast<Board*>(board), rank, ranks};
  communicator->Barrier();
  shm_unlink(name);
  *handle = reinterpret_cast<C_CCLComm>(communicator);
  return C_SUCCESS;
}

C_Status AllReduce(
    void* own, void* result, size_t count, C_DataType dtype, C_CCLReduceOp how, C_CCLComm handle, C_Stream stream) {
  Trace("all_reduce on device " + std::to_string(current_device) + " stream " +
        std::to_string(reinterpret_cast<size_t>(stream)));
  auto* communicator = reinterpret_cast<Communicator*>(handle);
  if (how != SUM && how != MAX) return C_ERROR;
  if (dtype == FLOAT32) return communicator->Reduce<float>(own, result, count, how);
  if (dtype == INT64) return communicator->Reduce<int64_t>(own, result, count, how);
  return C_ERROR;
}

// The runtime. All work is done by the time that a call returns, so streams and events are only numbers.

template <typename... Arguments>
C_Status Nothing(Arguments...) {
  return C_SUCCESS;
}

template <typename Handle>
C_Status NewHandle(C_Device, Handle* handle) {
  static std::atomic<size_t> made{0};
  *handle = reinterpret_cast<Handle>(++made);
  return C_SUCCESS;
}

C_Status Allocate(C_Device, void** start, size_t size) {
  return posix_memalign(start, 256, size) ? C_FAILED : C_SUCCESS;
}

C_Status Free(C_Device, void* start, size_t) { return free(start), C_SUCCESS; }

C_Status Copy(C_Device, void* to, const void* from, size_t size) { return memmove(to, from, size), C_SUCCESS; }

C_Status CopyOnStream(C_Device device, C_Stream, void* to, const void* from, size_t size) {
  return Copy(device, to, from, size);
}

}  // namespace

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>(kType);
  params->sub_device_type = const_cast<char*>("host");
  C_DeviceInterface& api = *params->interface;

  api.get_device_count = [](size_t* count) { return *count = kDevices, C_SUCCESS; };
  api.get_device_list = [](size_t* ids) {
    for (size_t id = 0; id < kDevices; ++id) ids[id] = id;
    return C_SUCCESS;
  };
  api.set_device = [](C_Device device) { return current_device = device->id, C_SUCCESS; };
  api.get_device = [](C_Device device) { return device->id = current_device, C_SUCCESS; };
  api.init_device = api.deinit_device = api.synchronize_device = Nothing;

  api.create_stream = NewHandle;
  api.create_event = NewHandle;
  api.destroy_stream = api.query_stream = api.synchronize_stream = Nothing;
  api.destroy_event = api.query_event = api.synchronize_event = Nothing;
  api.record_event = api.stream_wait_event = Nothing;

  api.device_memory_allocate = api.host_memory_allocate = Allocate;
  api.device_memory_deallocate = api.host_memory_deallocate = Free;
  api.memory_copy_h2d = api.memory_copy_d2h = api.memory_copy_d2d = Copy;
  api.async_memory_copy_h2d = api.async_memory_copy_d2h = api.async_memory_copy_d2d = CopyOnStream;
  api.device_memory_stats = [](C_Device, size_t* total, size_t* free) { return *total = *free = 1ul << 32, C_SUCCESS; };
  api.device_min_chunk_size = [](C_Device, size_t* size) { return *size = 256, C_SUCCESS; };

  api.xccl_get_unique_id_size = [](size_t* size) { return *size = kIdBytes, C_SUCCESS; };
  api.xccl_get_unique_id = NewId;
  api.xccl_comm_init_rank = Join;
  api.xccl_destroy_comm = Nothing;
  api.xccl_all_reduce = AllReduce;

  RegisterKernels();
}

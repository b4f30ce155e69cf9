// The fused call of cuDNN's fixed-function interface, which compiles nothing at run time.
#include <cudnn.h>

#include "backends/cuda/products.h"

namespace ferrule::cuda {
namespace {

// The one algorithm that the fused call takes with every activation. It uses the tensor cores where they are allowed.
constexpr cudnnConvolutionFwdAlgo_t kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr int64_t kLargestStep = 1024;

cudnnDataType_t type_of(const Array& array) { return array.dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT; }

/// A height and a width. One axis is a width.
std::array<int, 2> as_plane(std::span<const int64_t> sizes, int height) {
  return {sizes.size() == 2 ? static_cast<int>(sizes[0]) : height, static_cast<int>(sizes.back())};
}

/// The sizes of an operand with its channels last, in the order that cuDNN always lists them in.
std::array<int, 4> sizes_of(const Array& array) {
  if (array.shape.size() == 1) return {1, static_cast<int>(array.shape[0]), 1, 1};
  const auto [height, width] = as_plane(std::span(array.shape).subspan(1, array.shape.size() - 2), 1);
  return {static_cast<int>(array.shape[0]), static_cast<int>(array.shape.back()), height, width};
}

bool suits(const Layer& op, const Arrays& operands, Bindings& sizes) {
  const Window& window = op.window;
  const Sizes padding = sizes(window.before);
  const auto is_usual = [](const Array& array) {
    return array.size() <= INT32_MAX && reinterpret_cast<uintptr_t>(array.address) % 16 == 0;
  };
  return window.rank() <= 2 && padding == sizes(window.after) && std::ranges::all_of(operands, is_usual) &&
         std::max({std::ranges::max(padding), std::ranges::max(window.strides), std::ranges::max(window.dilations)}) <=
             kLargestStep &&
         (!op.activation || is_relu(*op.activation));
}

class Cudnn final : public Products {
 public:
  explicit Cudnn(Card& card) : card_(card), handle_(make(cudnnCreate, cudnnDestroy)) {
    check(cudnnSetStream(handle_.get(), card.stream()));
  }

  std::function<bool()> prepare(const Layer& op, const Arrays& operands, Bindings& sizes) override {
    if (!suits(op, operands, sizes)) return {};
    const Array& out = operands.back();
    const Array bias = {{out.dtype, {out.shape.back()}, {1}}, op.has_bias ? operands[2].address : nullptr};
    const std::array tensors = {describe(operands[0]), describe(bias), describe(out)};
    const auto filter = make(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
    const auto [outputs, inputs, height, width] = sizes_of(operands[1]);
    check(cudnnSetFilter4dDescriptor(filter.get(), type_of(out), CUDNN_TENSOR_NHWC, outputs, inputs, height, width));
    const auto convolution = describe(op, out.dtype, sizes);
    const auto activation = make(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
    check(cudnnSetActivationDescriptor(
        activation.get(), op.activation ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY, CUDNN_PROPAGATE_NAN, 0));

    size_t bytes = 0;
    if (!is_taken(cudnnGetConvolutionForwardWorkspaceSize(handle_.get(), tensors[0].get(), filter.get(),
                                                          convolution.get(), tensors[2].get(), kAlgorithm, &bytes))) {
      return {};
    }
    // The fused call may choose an engine that wants more than the plain one.
    if (bytes += 4 << 20; bytes > workspace_bytes_) {
      workspace_ = card_.allocate(2 * bytes);
      workspace_bytes_ = 2 * bytes;
    }
    const std::shared_ptr<std::byte> zeros = op.has_bias ? nullptr : card_.allocate(bias.bytes());
    if (zeros) card_.fill(zeros.get(), 0, bias.bytes());

    return [=, this, has_residual = op.has_residual, workspace = workspace_, room = workspace_bytes_] {
      const float one = 1;
      const float residual_scale = has_residual ? 1 : 0;
      return is_taken(cudnnConvolutionBiasActivationForward(
          handle_.get(), &one, tensors[0].get(), operands[0].address, filter.get(), operands[1].address,
          convolution.get(), kAlgorithm, workspace.get(), room, &residual_scale, tensors[2].get(),
          has_residual ? operands[operands.size() - 2].address : out.address, tensors[1].get(),
          zeros ? zeros.get() : bias.address, activation.get(), tensors[2].get(), out.address));
    };
  }

 private:
  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN failed: {}", cudnnGetErrorString(status));
  }

  bool is_taken(cudnnStatus_t status) const {
    const auto category = CUDNN_STATUS_CATEGORY(status);
    if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) return false;
    check(status);
    return true;
  }

  template <class T>
  std::shared_ptr<T> make(cudnnStatus_t (*create)(T**), cudnnStatus_t (*destroy)(T*)) {
    T* made = nullptr;
    check(create(&made));
    return card_.own(made, destroy);
  }

  std::shared_ptr<cudnnTensorStruct> describe(const Array& array) {
    auto tensor = make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    const auto [batch, channels, height, width] = sizes_of(array);
    check(cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NHWC, type_of(array), batch, channels, height, width));
    return tensor;
  }

  std::shared_ptr<cudnnConvolutionStruct> describe(const Layer& op, DType dtype, Bindings& sizes) {
    auto convolution = make(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    const auto padding = as_plane(sizes(op.window.before), 0);
    const auto strides = as_plane(op.window.strides, 1);
    const auto dilations = as_plane(op.window.dilations, 1);
    check(cudnnSetConvolution2dDescriptor(convolution.get(), padding[0], padding[1], strides[0], strides[1],
                                          dilations[0], dilations[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(convolution.get(), static_cast<int>(op.groups)));
    // The default would round float32 to TF32.
    check(cudnnSetConvolutionMathType(convolution.get(), dtype == DType::f16 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));
    return convolution;
  }

  Library library{fmt::format("libcudnn.so.{}", CUDNN_MAJOR),
                  fmt::format("install cuDNN, or `pip install nvidia-cudnn-cu{}`", CUDA_VERSION / 1000)};
  FERRULE_IMPORT(cudnnGetErrorString);
  FERRULE_IMPORT(cudnnCreate);
  FERRULE_IMPORT(cudnnDestroy);
  FERRULE_IMPORT(cudnnSetStream);
  FERRULE_IMPORT(cudnnCreateTensorDescriptor);
  FERRULE_IMPORT(cudnnDestroyTensorDescriptor);
  FERRULE_IMPORT(cudnnSetTensor4dDescriptor);
  FERRULE_IMPORT(cudnnCreateFilterDescriptor);
  FERRULE_IMPORT(cudnnDestroyFilterDescriptor);
  FERRULE_IMPORT(cudnnSetFilter4dDescriptor);
  FERRULE_IMPORT(cudnnCreateConvolutionDescriptor);
  FERRULE_IMPORT(cudnnDestroyConvolutionDescriptor);
  FERRULE_IMPORT(cudnnSetConvolution2dDescriptor);
  FERRULE_IMPORT(cudnnSetConvolutionGroupCount);
  FERRULE_IMPORT(cudnnSetConvolutionMathType);
  FERRULE_IMPORT(cudnnCreateActivationDescriptor);
  FERRULE_IMPORT(cudnnDestroyActivationDescriptor);
  FERRULE_IMPORT(cudnnSetActivationDescriptor);
  FERRULE_IMPORT(cudnnGetConvolutionForwardWorkspaceSize);
  FERRULE_IMPORT(cudnnConvolutionBiasActivationForward);
  Card& card_;
  std::shared_ptr<cudnnContext> handle_;
  std::shared_ptr<std::byte> workspace_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Products> open_cudnn(Card& card) { return std::make_unique<Cudnn>(card); }

}  // namespace ferrule::cuda

// y = activation(alpha1 conv(x, w) + alpha2 z + bias), with the channels last.
#include <cudnn.h>

#include <array>

#include "floats.h"

using namespace ferrule::testing;

struct cudnnContext {
  cudaStream_t stream;
};
struct cudnnTensorStruct {
  bool is_half;
  int64_t n, c, h, w;

  int64_t size() const { return n * c * h * w; }
  bool operator==(const cudnnTensorStruct&) const = default;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  std::array<int, 2> padding, strides, dilations;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};
struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
};

namespace {

constexpr size_t kWorkspaceBytes = 1000;

template <class T>
cudnnStatus_t set(T* place, T value) {
  *place = value;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

/// The sum for one element of the result, whose place is row-major.
float convolve(const std::vector<float>& x, const cudnnTensorStruct& in, const std::vector<float>& w,
               const cudnnFilterStruct& filter, const cudnnConvolutionStruct& conv, const cudnnTensorStruct& out,
               int64_t place) {
  const int64_t channel = place % out.c;
  const int64_t pixel = place / out.c;
  const int64_t group = channel / (out.c / conv.groups);
  float sum = 0;
  for (int64_t r = 0; r < filter.h; ++r) {
    const int64_t row = pixel / out.w % out.h * conv.strides[0] - conv.padding[0] + r * conv.dilations[0];
    for (int64_t s = 0; s < filter.w && row >= 0 && row < in.h; ++s) {
      const int64_t column = pixel % out.w * conv.strides[1] - conv.padding[1] + s * conv.dilations[1];
      if (column < 0 || column >= in.w) continue;
      sum += dot(&x[((pixel / out.w / out.h * in.h + row) * in.w + column) * in.c + group * filter.c],
                 &w[((channel * filter.h + r) * filter.w + s) * filter.c], filter.c);
    }
  }
  return sum;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t) { return "an error of the double"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return set(handle, new cudnnContext()); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return set(&handle->stream, stream); }

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return set(tensor, new cudnnTensorStruct());
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return destroy(tensor); }
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  require(format == CUDNN_TENSOR_NHWC && n > 0 && c > 0 && h > 0 && w > 0,
          "a tensor is empty or has its channels first");
  return set(tensor, {type == CUDNN_DATA_HALF, n, c, h, w});
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  return set(filter, new cudnnFilterStruct());
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return destroy(filter); }
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* conv) {
  return set(conv, new cudnnConvolutionStruct());
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t conv) { return destroy(conv); }
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t sums) {
  require(mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT,
          "the filter is flipped, or sums are not float32");
  if (pad_h < 0 || pad_w < 0) return CUDNN_STATUS_BAD_PARAM;
  return set(conv, {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}});
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups) {
  return set(&conv->groups, groups);
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math) {
  return set(&conv->math, math);
}

cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* op) {
  return set(op, new cudnnActivationStruct());
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t op) { return destroy(op); }
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t op, cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t, double) {
  return set(&op->mode, mode);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return set(bytes, kWorkspaceBytes);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t in, const void* x, cudnnFilterDescriptor_t filter,
    const void* w, cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
    size_t bytes, const void* alpha2, cudnnTensorDescriptor_t z_shape, const void* z,
    cudnnTensorDescriptor_t bias_shape, const void* bias, cudnnActivationDescriptor_t activation,
    cudnnTensorDescriptor_t out, void* y) {
  const bool is_relu = activation->mode == CUDNN_ACTIVATION_RELU;
  const bool is_plain =
      activation->mode == CUDNN_ACTIVATION_IDENTITY && algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  if (has_quirk("refuses") || !(is_relu || is_plain)) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  const auto places = [&](int axis, int64_t size, int64_t taps) {
    return 1 + (size + 2 * conv->padding[axis] - (taps - 1) * conv->dilations[axis] - 1) / conv->strides[axis];
  };
  const bool is_half = in->is_half;
  require(
      *out == cudnnTensorStruct{is_half, in->n, filter->n, places(0, in->h, filter->h), places(1, in->w, filter->w)} &&
          *z_shape == *out && *bias_shape == cudnnTensorStruct{is_half, 1, out->c, 1, 1} &&
          in->c == filter->c * conv->groups && filter->is_half == is_half,
      "a convolution's descriptors do not suit each other");
  require(is_half || conv->math == CUDNN_FMA_MATH, "float32 would be rounded to TF32");
  require(bytes >= kWorkspaceBytes && x != y, "the workspace is too small, or the input is the output");

  enqueue(handle->stream,
          [=, in = *in, filter = *filter, conv = *conv, out = *out, scale = *static_cast<const float*>(alpha1),
           z_scale = *static_cast<const float*>(alpha2), drops_nan = has_quirk("drops-nan")] {
            require_on_card(workspace, bytes);
            const std::vector<float> pixels = Floats{x, is_half}.first(in.size());
            const std::vector<float> weights = Floats{w, is_half}.first(filter.size());
            const std::vector<float> offsets = Floats{bias, is_half}.first(out.c);
            const std::vector<float> residual = Floats{z, is_half}.first(out.size());
            Floats{y, is_half}.require_count(out.size());
            for (int64_t i = 0; i < out.size(); ++i) {
              const float sum = scale * convolve(pixels, in, weights, filter, conv, out, i) + offsets[i % out.c] +
                                (z_scale != 0 ? z_scale * residual[i] : 0);
              Floats{y, is_half}.set(i, is_relu ? rectified(sum, drops_nan) : sum);
            }
          });
  return CUDNN_STATUS_SUCCESS;
}

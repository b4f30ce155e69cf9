// cuBLASLt's matrices are column-major, so it is asked for the transposed product: weights times x.
#include <cublasLt.h>

#include "backends/cuda/generate.h"
#include "backends/cuda/products.h"

namespace ferrule::cuda {
namespace {

constexpr size_t kWorkspaceBytes = 32 << 20;

bool is_dense_along(const plan::View& view, size_t inner, size_t outer) {
  return std::ranges::min(view.strides) >= 0 && (view.shape[inner] == 1 || view.strides[inner] == 1) &&
         (view.shape[outer] == 1 || view.strides[outer] >= view.shape[inner]);
}

/// The largest power of two, up to 256, that the address of every matrix of the batch is a multiple of.
uint32_t alignment_of(const Array& array) {
  const auto step = array.shape[0] > 1 ? array.strides[0] * size_of(array.dtype) : 0;
  const uintptr_t places = reinterpret_cast<uintptr_t>(array.address) | step | 256;
  return places & -places;
}

std::optional<cublasLtEpilogue_t> epilogue_of(const Layer& op, DType dtype) {
  if (!op.activation) return op.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (is_relu(*op.activation)) return op.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  // The library's GELU is the approximation by tanh, which is within 5e-4 of the other: as near as halves are to 1.
  const auto* activation = op.activation->as<Activation>();
  const bool is_gelu = activation != nullptr &&
                       (activation->kind == Activation::Kind::gelu || activation->kind == Activation::Kind::gelu_tanh);
  if (is_gelu && dtype == DType::f16) return op.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return std::nullopt;
}

class Cublas final : public Products {
 public:
  explicit Cublas(Card& card) : card_(card) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle));
    handle_ = card.own(handle, cublasLtDestroy);
    workspace_ = card.allocate(kWorkspaceBytes);
  }

  std::function<bool()> prepare(const Layer& op, const Arrays& operands, Bindings& /*sizes*/) override {
    const Arrays arrays = as_matrices(op, operands);
    const Array& x = arrays[0];
    const Array& weights = arrays[1];
    const Array& out = arrays.back();
    const Array& residual = op.has_residual ? arrays[arrays.size() - 2] : out;
    const std::optional<cublasLtEpilogue_t> epilogue = epilogue_of(op, out.dtype);
    const auto is_vast = [](const Array& array) { return array.span() > INT32_MAX; };
    if (!epilogue || std::ranges::any_of(arrays, is_vast)) return {};

    cublasLtMatmulDesc_t created = nullptr;
    check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto product = card_.own(created, cublasLtMatmulDescDestroy);
    const auto describe = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(cublasLtMatmulDescSetAttribute(created, attribute, &value, sizeof value));
    };
    describe(CUBLASLT_MATMUL_DESC_TRANSA, has_dense_rows(weights) ? CUBLAS_OP_N : CUBLAS_OP_T);
    describe(CUBLASLT_MATMUL_DESC_TRANSB, has_dense_rows(x) ? CUBLAS_OP_N : CUBLAS_OP_T);
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, *epilogue);
    if (op.has_bias) describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arrays[2].address);
    const std::array layouts = {layout_of(weights), layout_of(x), layout_of(residual), layout_of(out)};

    cublasLtMatmulPreference_t wishes = nullptr;
    check(cublasLtMatmulPreferenceCreate(&wishes));
    const auto owner = card_.own(wishes, cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(wishes, attribute, &value, sizeof value));
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(weights));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(x));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(residual));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(out));
    cublasLtMatmulHeuristicResult_t best = {};
    int found = 0;
    const cublasStatus_t searched =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), created, layouts[0].get(), layouts[1].get(), layouts[2].get(),
                                       layouts[3].get(), wishes, 1, &best, &found);
    if (!is_taken(searched) || found == 0) return {};

    return [=, this, beta = op.has_residual ? 1.0F : 0.0F] {
      const float alpha = 1;
      return is_taken(cublasLtMatmul(handle_.get(), product.get(), &alpha, weights.address, layouts[0].get(), x.address,
                                     layouts[1].get(), &beta, residual.address, layouts[2].get(), out.address,
                                     layouts[3].get(), &best.algo, workspace_.get(), kWorkspaceBytes, card_.stream()));
    };
  }

 private:
  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
  }

  bool is_taken(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
    check(status);
    return true;
  }

  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout_of(const Array& array) {
    const size_t inner = has_dense_rows(array) ? 2 : 1;
    const size_t outer = 3 - inner;
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, array.dtype == DType::f16 ? CUDA_R_16F : CUDA_R_32F, array.shape[inner],
                                     array.shape[outer],
                                     array.shape[outer] > 1 ? array.strides[outer] : array.shape[inner]));
    auto owner = card_.own(layout, cublasLtMatrixLayoutDestroy);
    if (const auto count = static_cast<int32_t>(array.shape[0]); count > 1) {
      check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
      check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, array.strides.data(),
                                             sizeof(int64_t)));
    }
    return owner;
  }

  Library library{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
                  "install the CUDA toolkit, or `pip install nvidia-cublas`"};
  FERRULE_IMPORT(cublasLtGetStatusString);
  FERRULE_IMPORT(cublasLtCreate);
  FERRULE_IMPORT(cublasLtDestroy);
  FERRULE_IMPORT(cublasLtMatmulDescCreate);
  FERRULE_IMPORT(cublasLtMatmulDescDestroy);
  FERRULE_IMPORT(cublasLtMatmulDescSetAttribute);
  FERRULE_IMPORT(cublasLtMatrixLayoutCreate);
  FERRULE_IMPORT(cublasLtMatrixLayoutDestroy);
  FERRULE_IMPORT(cublasLtMatrixLayoutSetAttribute);
  FERRULE_IMPORT(cublasLtMatmulPreferenceCreate);
  FERRULE_IMPORT(cublasLtMatmulPreferenceDestroy);
  FERRULE_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  FERRULE_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  FERRULE_IMPORT(cublasLtMatmul);
  Card& card_;
  std::shared_ptr<cublasLtContext> handle_;
  std::shared_ptr<std::byte> workspace_;
};

}  // namespace

bool has_dense_rows(const plan::View& view) {
  return is_dense_along(view, view.shape.size() - 1, view.shape.size() - 2);
}
bool has_dense_columns(const plan::View& view) {
  return is_dense_along(view, view.shape.size() - 2, view.shape.size() - 1);
}

std::unique_ptr<Products> open_cublas(Card& card) { return std::make_unique<Cublas>(card); }

}  // namespace ferrule::cuda

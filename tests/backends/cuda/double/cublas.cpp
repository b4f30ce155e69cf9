// D = epilogue(alpha op(A) op(B) + beta C), for column-major matrices.
#include <cublasLt.h>

#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "floats.h"

using namespace ferrule::testing;

namespace {

/// Any descriptor.
struct Attributes {
  std::map<int, int64_t> values;

  int64_t get(int attribute, int64_t otherwise = 0) const {
    return values.contains(attribute) ? values.at(attribute) : otherwise;
  }
};

const Attributes& of(const void* handle) { return *static_cast<const Attributes*>(handle); }

template <class Handle>
cublasStatus_t create(Handle* handle, std::map<int, int64_t> values = {}) {
  *handle = reinterpret_cast<Handle>(new Attributes{std::move(values)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(const void* handle) {
  delete &of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int attribute, const void* value, size_t bytes, bool is_long) {
  require(bytes == (is_long ? 8 : 4), "an attribute of cuBLASLt has the wrong size");
  std::memcpy(&(static_cast<Attributes*>(handle)->values[attribute] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// A batch of matrices, after any transposition.
struct Matrices {
  Matrices(const void* address, const Attributes& layout, bool is_transposed = false)
      : numbers{address, layout.get(CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_16F},
        count(layout.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)),
        rows(layout.get(CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(layout.get(CUBLASLT_MATRIX_LAYOUT_COLS)),
        strides{layout.get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1, layout.get(CUBLASLT_MATRIX_LAYOUT_LD)} {
    require(rows > 0 && columns > 0 && strides[2] >= rows, "a matrix's leading dimension is too small");
    numbers.require_count(at(count - 1, rows - 1, columns - 1) + 1);
    if (is_transposed) std::swap(rows, columns), std::swap(strides[1], strides[2]);
  }

  int64_t at(int64_t item, int64_t row, int64_t column) const {
    return item * strides[0] + row * strides[1] + column * strides[2];
  }

  Floats numbers;
  int64_t count, rows, columns;
  std::array<int64_t, 3> strides;
};

float gelu(float x) { return x / 2 * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x))); }

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t) { return "an error of the double"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t sums, cudaDataType_t scale) {
  require(sums == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "sums are not in true float32");
  return create(handle);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return set(handle, attribute, value, bytes, attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create(handle, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, leading}});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return set(handle, attribute, value, bytes, attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) { return create(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  return set(handle, attribute, value, bytes, attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// The algorithm needs all the alignment and workspace that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t wishes, int,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  if (has_quirk("refuses")) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (int i = 0; i < 4; ++i)
    results->algo.data[i] = of(wishes).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
  results->algo.data[4] = of(wishes).get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void* alpha, const void* A,
                              cublasLtMatrixLayout_t a_layout, const void* B, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* C, cublasLtMatrixLayout_t c_layout, void* D,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t bytes, cudaStream_t stream) {
  const Matrices a(A, of(a_layout), of(product).get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const Matrices b(B, of(b_layout), of(product).get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  const Matrices c(C, of(c_layout));
  const Matrices d(D, of(d_layout));
  require(
      a.columns == b.rows && a.rows == d.rows && b.columns == d.columns && c.rows == d.rows && c.columns == d.columns,
      "the matrices' sizes differ");
  for (const uint64_t* alignment = algorithm->data; const Matrices& m : {a, b, c, d}) {
    require(reinterpret_cast<uintptr_t>(m.numbers.address) % *alignment++ == 0,
            "a matrix is less aligned than promised");
    require(m.count == d.count && m.numbers.is_half == d.numbers.is_half, "the matrices' batches or types differ");
  }
  require(bytes >= algorithm->data[4], "the workspace is smaller than promised");
  require_on_card(workspace, bytes);
  const int64_t epilogue = of(product).get(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
  const Floats bias = {reinterpret_cast<const void*>(of(product).get(CUBLASLT_MATMUL_DESC_BIAS_POINTER)),
                       d.numbers.is_half};
  if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) bias.require_count(d.rows);

  enqueue(stream, [=, scale = *static_cast<const float*>(alpha), c_scale = *static_cast<const float*>(beta),
                   drops_nan = has_quirk("drops-nan")] {
    const int64_t depth = a.columns;
    std::vector<float> left(a.rows * depth);
    std::vector<float> right(depth);
    for (int64_t item = 0; item < d.count; ++item) {
      for (int64_t i = 0; i < a.rows * depth; ++i) left[i] = a.numbers[a.at(item, i / depth, i % depth)];
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t k = 0; k < depth; ++k) right[k] = b.numbers[b.at(item, k, column)];
        for (int64_t row = 0; row < d.rows; ++row) {
          float x = scale * dot(&left[row * depth], right.data(), depth);
          if (c_scale != 0) x += c_scale * c.numbers[c.at(item, row, column)];
          if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) x += bias[row];
          if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) x = rectified(x, drops_nan);
          d.numbers.set(d.at(item, row, column), (epilogue & CUBLASLT_EPILOGUE_GELU) != 0 ? gelu(x) : x);
        }
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

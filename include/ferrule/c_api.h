#ifndef FERRULE_C_API_H
#define FERRULE_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Ferrule from C. A function that can fail returns NULL or FERRULE_FAILED, and ferrule_last_error() then says why.
   Whatever a function creates is the caller's to free, and each free function takes NULL. */

typedef struct ferrule_model ferrule_model;
typedef struct ferrule_state ferrule_state;
typedef struct ferrule_tensor ferrule_tensor;

typedef enum ferrule_status { FERRULE_OK, FERRULE_FAILED } ferrule_status;

/* Types narrower than a byte take one byte each, in its low bits. */
typedef enum ferrule_dtype {
  FERRULE_UNKNOWN = -1,
  FERRULE_F32,
  FERRULE_F64,
  FERRULE_F16,
  FERRULE_BF16,
  FERRULE_F8E4M3FN,
  FERRULE_F8E4M3FNUZ,
  FERRULE_F8E5M2,
  FERRULE_F8E5M2FNUZ,
  FERRULE_F8E8M0,
  FERRULE_F6E2M3,
  FERRULE_F6E3M2,
  FERRULE_F4E2M1,
  FERRULE_I64,
  FERRULE_I32,
  FERRULE_I16,
  FERRULE_I8,
  FERRULE_I4,
  FERRULE_I2,
  FERRULE_U64,
  FERRULE_U32,
  FERRULE_U16,
  FERRULE_U8,
  FERRULE_U4,
  FERRULE_U2,
  FERRULE_BOOL,
  FERRULE_STRING,
  FERRULE_SEQUENCE, /* A vector whose items are tensors. */
  FERRULE_OPTIONAL  /* Like a sequence, of no tensor or one. */
} ferrule_dtype;

/* An input or output, or the shape to give an input. */
typedef struct ferrule_info {
  const char* name;
  ferrule_dtype dtype;
  int rank;             /* -1 if it is open. */
  const int64_t* shape; /* An open size is -1. */
} ferrule_info;

/* Zero and NULL choose the defaults. The fields are those of ferrule::Options. */
typedef struct ferrule_options {
  const char* weights;
  int threads;
  const char* precision;
  const char* device;
  const char* backend;
  const ferrule_info* shapes; /* Their dtype is not read. */
  size_t shape_count;
  const char* const* inputs;
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
  const char* signature;
  size_t max_memory;
} ferrule_options;

const char* ferrule_version(void);

/* The message of this thread's latest failure, valid until its next one. */
const char* ferrule_last_error(void);

/* Opens a model file or folder, or a copy of a model in memory. `options` may be NULL. */
ferrule_model* ferrule_load(const char* path, const ferrule_options* options);
ferrule_model* ferrule_load_bytes(const void* content, size_t size, const ferrule_options* options);
void ferrule_model_free(ferrule_model* model);

/* What these return lives as long as the model. The optional inputs are numbered after the required ones. */
size_t ferrule_input_count(const ferrule_model* model);
size_t ferrule_optional_input_count(const ferrule_model* model);
size_t ferrule_output_count(const ferrule_model* model);
const ferrule_info* ferrule_input(const ferrule_model* model, size_t index);
const ferrule_info* ferrule_output(const ferrule_model* model, size_t index);
/* What the file says under a key; NULL if it says nothing. */
const char* ferrule_metadata(const ferrule_model* model, const char* key);

/* One stream of a stateful model. */
ferrule_state* ferrule_state_new(const ferrule_model* model);
void ferrule_state_free(ferrule_state* state);

/* Runs the model; any number of threads may do so at once. `inputs` are in the model's order, with NULL for an optional
   one that is left out. `outputs` has a place for each output: a tensor that is there is filled, and NULL is replaced
   by a new tensor. `state` may be NULL. */
ferrule_status ferrule_run(const ferrule_model* model, ferrule_tensor* const* inputs, size_t input_count,
                           ferrule_tensor** outputs, size_t output_count, ferrule_state* state);

/* A dense, row-major tensor. Numbers at `data` are used in place, and must be aligned for their type and outlive the
   tensor. If `data` is NULL the tensor gets uninitialised memory of its own. */
ferrule_tensor* ferrule_tensor_new(ferrule_dtype dtype, const int64_t* shape, int rank, const void* data);
void ferrule_tensor_free(ferrule_tensor* tensor);

ferrule_dtype ferrule_tensor_dtype(const ferrule_tensor* tensor);
int ferrule_tensor_rank(const ferrule_tensor* tensor);
const int64_t* ferrule_tensor_shape(const ferrule_tensor* tensor);
/* The number of elements. */
int64_t ferrule_tensor_size(const ferrule_tensor* tensor);
/* The elements of a tensor of numbers. */
void* ferrule_tensor_data(const ferrule_tensor* tensor);

/* An element of a tensor of strings, which ends with a zero but may hold others. `size` may be NULL. */
const char* ferrule_tensor_string(const ferrule_tensor* tensor, int64_t index, size_t* size);
ferrule_status ferrule_tensor_set_string(ferrule_tensor* tensor, int64_t index, const char* text, size_t size);

/* An item of a sequence or an optional. The new tensor shares its elements. */
ferrule_tensor* ferrule_tensor_item(const ferrule_tensor* tensor, int64_t index);
ferrule_status ferrule_tensor_set_item(ferrule_tensor* tensor, int64_t index, const ferrule_tensor* item);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

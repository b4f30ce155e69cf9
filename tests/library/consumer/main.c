#include <assert.h>
#include <ferrule/c_api.h>
#include <string.h>

static void test_runs(const ferrule_model* model) {
  const int64_t shape[] = {2};
  const float values[] = {-1, 2};
  float buffer[] = {9, 9};
  ferrule_tensor* x = ferrule_tensor_new(FERRULE_F32, shape, 1, values);
  ferrule_tensor* y = NULL;
  ferrule_tensor* filled = ferrule_tensor_new(FERRULE_F32, shape, 1, buffer);
  ferrule_tensor* wrong = ferrule_tensor_new(FERRULE_I8, shape, 1, NULL);
  ferrule_state* state = ferrule_state_new(model);

  assert(ferrule_run(model, &wrong, 1, &y, 1, NULL) == FERRULE_FAILED && y == NULL);
  assert(strstr(ferrule_last_error(), "expected float32[n], got int8[2]"));
  assert(ferrule_run(model, &x, 1, &y, 1, state) == FERRULE_OK);
  assert(ferrule_tensor_dtype(y) == FERRULE_F32 && ferrule_tensor_rank(y) == 1 && ferrule_tensor_shape(y)[0] == 2);
  assert(((float*)ferrule_tensor_data(y))[1] == 2);
  assert(ferrule_run(model, &x, 1, &filled, 1, NULL) == FERRULE_OK && buffer[0] == 0 && buffer[1] == 2);

  ferrule_state_free(state);
  ferrule_tensor_free(wrong);
  ferrule_tensor_free(filled);
  ferrule_tensor_free(y);
  ferrule_tensor_free(x);
}

static void test_strings_in_a_sequence(void) {
  const int64_t shape[] = {1};
  ferrule_tensor* text = ferrule_tensor_new(FERRULE_STRING, NULL, 0, NULL);
  ferrule_tensor* sequence = ferrule_tensor_new(FERRULE_SEQUENCE, shape, 1, NULL);
  assert(ferrule_tensor_set_string(text, 0, "a\0b", 3) == FERRULE_OK);
  assert(ferrule_tensor_set_string(text, 1, "c", 1) == FERRULE_FAILED);
  assert(ferrule_tensor_set_item(sequence, 0, text) == FERRULE_OK);
  ferrule_tensor_free(text);

  size_t size = 0;
  ferrule_tensor* item = ferrule_tensor_item(sequence, 0);
  assert(memcmp(ferrule_tensor_string(item, 0, &size), "a\0b", 4) == 0 && size == 3);
  ferrule_tensor_free(item);
  ferrule_tensor_free(sequence);
}

int main(int count, char** arguments) {
  assert(count == 2);
  assert(ferrule_load("missing.onnx", NULL) == NULL && strstr(ferrule_last_error(), "missing.onnx"));

  ferrule_options options = {0};
  options.threads = 1;
  ferrule_model* model = ferrule_load(arguments[1], &options);
  assert(model && ferrule_input_count(model) == 1 && ferrule_output_count(model) == 1);
  const ferrule_info* input = ferrule_input(model, 0);
  assert(strcmp(input->name, "x") == 0 && input->dtype == FERRULE_F32 && input->rank == 1 && input->shape[0] == -1);
  assert(ferrule_output(model, 1) == NULL && strcmp(ferrule_metadata(model, "opset"), "17") == 0);

  test_runs(model);
  test_strings_in_a_sequence();
  ferrule_model_free(model);
  return 0;
}

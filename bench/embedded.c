/* For `bench/run commands`. Takes MODEL INPUT THREADS CALLS and four sizes, and prints the last answer's bytes. */
#include <ferrule/c_api.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** words) {
  if (count != 9) return 2;
  const ferrule_options options = {.threads = (int)strtol(words[3], NULL, 10)};
  int64_t shape[4];
  for (int i = 0; i < 4; ++i) shape[i] = strtol(words[5 + i], NULL, 10);
  ferrule_model* model = ferrule_load(words[1], &options);
  ferrule_tensor* input = ferrule_tensor_new(FERRULE_F32, shape, 4, NULL);
  FILE* file = fopen(words[2], "rb");
  int failed = !model || !input || !file ||
               fread(ferrule_tensor_data(input), sizeof(float) * ferrule_tensor_size(input), 1, file) != 1;
  ferrule_tensor* output = NULL;
  for (long calls = strtol(words[4], NULL, 10); calls > 0 && !failed; --calls)
    failed = ferrule_run(model, &input, 1, &output, 1, NULL) != FERRULE_OK;
  failed = failed || fwrite(ferrule_tensor_data(output), sizeof(float) * ferrule_tensor_size(output), 1, stdout) != 1;
  if (file) fclose(file);
  ferrule_tensor_free(output);
  ferrule_tensor_free(input);
  ferrule_model_free(model);
  return failed;
}

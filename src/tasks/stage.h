#pragma once

#include "pictures/prepare.h"
#include "runtime/session.h"
#include "tasks/task.h"

namespace ferrule::tasks {

/// An output as float32, with any quantisation undone.
struct Output {
  std::string name;
  Tensor tensor;
  bool is_integer = false;  ///< In the model, and not by quantisation.

  const float* values() const { return tensor.elements<float>().data(); }
  /// The size of an axis, counted from the end by a negative number; 1 if there is no such axis.
  int64_t size(int axis) const { return tensor.rank() + axis < 0 ? 1 : tensor.shape()[tensor.rank() + axis]; }
};

using Outputs = std::vector<Output>;

/// Such as "boxes[1,10,4], scores[1,10]", for a message.
std::string to_string(const Outputs& outputs);

/// One model that takes a picture, with its settings from all sources.
class Stage {
 public:
  /// With `opens_size`, a Paddle model takes any size: PP-OCR's files declare that of their training.
  Stage(const std::string& path, const Settings& given, Options options, bool opens_size = false);

  Settings settings;
  Extent declared;  ///< The input's size in the file, negative where that is open.

  /// The preparation that the settings give. Throws `SettingError` if they do not say enough.
  Preparation preparation() const;
  /// Only what the input itself tells: its type and layout.
  const Preparation& layout() const { return layout_; }
  /// The size that the model fixes, or else the one in the settings.
  Extent size() const;
  /// The same, in which a side stays negative if the model takes any.
  Extent fixed_size() const { return fixed_; }

  Outputs run(const Tensor& input) const;

  /// A class's label, or its index as text if there are no labels.
  std::string label(int64_t index) const;
  /// Fails if there are labels for another number of classes, since they would all be shifted.
  void expect_labels_for(int64_t classes) const;

 private:
  double quantization(const std::string& key, double fallback) const;

  std::unique_ptr<Session> session_;
  Preparation layout_;
  size_t picture_input_ = 0;
  int64_t batch_ = 1;
  Extent fixed_;
  std::string unknown_;
};

/// A task of one model and one input size.
class SingleStageTask : public Task {
 public:
  explicit SingleStageTask(Stage stage)
      : stage_(std::move(stage)), preparation_(stage_.preparation()), size_(stage_.size()) {}

  Tensor prepare(const Picture& picture) const final {
    return preparation_.apply(picture, preparation_.place(picture, size_));
  }
  Prediction predict(const Picture& picture) const final {
    return interpret(stage_.run(prepare(picture)), preparation_.place(picture, size_));
  }

 protected:
  virtual Prediction interpret(const Outputs& outputs, const Placement& placement) const = 0;

  Stage stage_;
  Preparation preparation_;
  Extent size_;
};

/// Puts the highest scores first, and keeps the order of equal ones.
void sort_by_score(std::vector<Finding>& findings);

std::unique_ptr<Task> classifier(Stage stage);
std::unique_ptr<Task> detector(Stage stage);
std::unique_ptr<Task> segmenter(Stage stage);
std::unique_ptr<Task> text_reader(const std::string& finder, const Settings& given, const Options& options);

}  // namespace ferrule::tasks

#pragma once

#include "ferrule/model.h"
#include "pictures/picture.h"
#include "tasks/settings.h"

// Pictures in, answers out.
namespace ferrule::tasks {

/// In the pixels of the upright picture.
struct Box {
  double left = 0, top = 0, right = 0, bottom = 0;
};

/// A class, an object, a region or a line of text.
struct Finding {
  int64_t index = -1;  ///< Of the class; -1 for text.
  std::string label;   ///< The class's name, or its index without labels; or the text.
  double score = 0;    ///< From 0 to 1. For a region, its share of the picture.
  std::optional<Box> box;
  std::vector<Point> points;  ///< A face's landmarks, or a line's four corners clockwise from the top left.
};

struct Prediction {
  std::vector<Finding> findings;  ///< The best first; text is in reading order.
  Tensor mask;                    ///< From `segment`: each pixel's class as int32, and -1 where a crop left it out.
};

/// A model with the steps before and after it. Any number of threads may use one at once.
class Task {
 public:
  virtual ~Task() = default;

  /// The input that the model gets for a picture.
  virtual Tensor prepare(const Picture& picture) const = 0;
  virtual Prediction predict(const Picture& picture) const = 0;
};

/// Opens a model for "classify", "detect", "segment" or "ocr". Each setting comes from `given`, else from the preset
/// named there, else from what the model carries.
std::unique_ptr<Task> open_task(std::string_view task, const std::string& model, const Settings& given,
                                const Options& options);

/// The picture with its findings on it.
Picture draw(Picture picture, const Prediction& prediction);

}  // namespace ferrule::tasks

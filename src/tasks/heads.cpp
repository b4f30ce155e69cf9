#include "tasks/heads.h"

#include <algorithm>
#include <cmath>

namespace ferrule::tasks {
namespace {

/// An output of one picture as a matrix.
struct Rows {
  const float* values;
  int64_t count, width;
  bool is_transposed = false;

  explicit Rows(const Output& output) : values(output.values()), count(output.size(-2)), width(output.size(-1)) {
    expect(output.tensor.size() == count * width, "\"{}\" is not a matrix", output.name);
  }

  double operator()(int64_t row, int64_t column) const {
    return values[is_transposed ? column * count + row : row * width + column];
  }
  Box corners(int64_t row, int64_t first) const {
    return {(*this)(row, first), (*this)(row, first + 1), (*this)(row, first + 2), (*this)(row, first + 3)};
  }
  double largest(int64_t column) const {
    double most = -HUGE_VAL;
    for (int64_t row = 0; row < count; ++row) most = std::max(most, (*this)(row, column));
    return most;
  }
  /// The place of a row's best score, counted from `first`.
  int64_t best(int64_t row, int64_t first) const {
    int64_t place = first;
    for (int64_t i = first + 1; i < width; ++i) place = (*this)(row, i) > (*this)(row, place) ? i : place;
    return place - first;
  }
  void transpose() {
    std::swap(count, width);
    is_transposed = !is_transposed;
  }
};

/// A place in a feature map, each step of which is `stride` pixels.
struct Cell {
  double x, y, stride;
};

/// The cells of the maps with strides from 8 up, row by row, for as many maps as make up `count`.
std::vector<Cell> grid(Extent input, int64_t count, int64_t stride = 8) {
  std::vector<Cell> cells;
  for (; std::ssize(cells) < count && stride <= 128; stride *= 2) {
    for (int64_t y = 0; y * stride < input.height; ++y) {
      for (int64_t x = 0; x * stride < input.width; ++x)
        cells.push_back({static_cast<double>(x), static_cast<double>(y), static_cast<double>(stride)});
    }
  }
  expect(std::ssize(cells) == count, "{} boxes do not fit the grids of {}x{} pixels", count, input.width, input.height);
  return cells;
}

Box around(double x, double y, double width, double height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

/// A centre as an offset in cells, and a size as a logarithm.
Box from_cell(const Cell& cell, const Rows& rows, int64_t i) {
  return around((cell.x + rows(i, 0)) * cell.stride, (cell.y + rows(i, 1)) * cell.stride,
                std::exp(rows(i, 2)) * cell.stride, std::exp(rows(i, 3)) * cell.stride);
}

Box in_pixels(const Box& box, Extent input) {
  const auto width = static_cast<double>(input.width);
  const auto height = static_cast<double>(input.height);
  return {box.left * width, box.top * height, box.right * width, box.bottom * height};
}

const Output* named(const Outputs& outputs, std::string_view name) {
  const auto found = std::ranges::find_if(outputs, [&](const Output& output) {
    return std::string_view(output.name).substr(0, output.name.find(':')) == name;
  });
  return found == outputs.end() ? nullptr : &*found;
}

/// Adds a box that the model has picked. Rows that only pad have a negative class.
void add_picked(Candidates& found, double index, double score, const Box& box, double threshold) {
  if (score >= threshold && index >= 0 && index < 1e9)
    found.findings.push_back({.index = static_cast<int64_t>(index), .score = score, .box = box});
}

/// Adds a box for each class from `first` on that scores well enough.
void add_classes(Candidates& found, const Rows& scores, int64_t first, double threshold,
                 const std::function<Box(int64_t)>& box_of) {
  found.classes = scores.width;
  for (int64_t i = 0; i < scores.count; ++i) {
    for (int64_t c = first; c < scores.width; ++c) {
      if (scores(i, c) >= threshold) found.findings.push_back({.index = c, .score = scores(i, c), .box = box_of(i)});
    }
  }
}

bool is_caffe_ssd(const Outputs& outputs) {
  return outputs.size() == 1 && outputs[0].tensor.rank() == 4 && outputs[0].size(-1) == 7 && outputs[0].size(-3) == 1;
}

/// Boxes, classes, scores and their number, as TensorFlow names them or in either order that TFLite has them.
std::vector<const Output*> ssd_outputs(const Outputs& outputs) {
  std::vector<const Output*> found;
  for (const char* name : {"detection_boxes", "detection_classes", "detection_scores", "num_detections"})
    found.push_back(named(outputs, name));
  if (std::ranges::count(found, nullptr) > 0) {
    if (outputs.size() != 4) return {};
    const Output* list = outputs.data();
    found = list[0].tensor.rank() == 3 ? std::vector{list, list + 1, list + 2, list + 3}
                                       : std::vector{list + 1, list + 3, list, list + 2};
  }
  const int64_t count = found[1]->tensor.size();
  const auto is_whole = [](float value) { return value == std::floor(value); };
  const bool fits = found[0]->size(-1) == 4 && found[0]->tensor.size() == 4 * count &&
                    found[2]->tensor.size() == count && found[3]->tensor.size() == 1 &&
                    std::all_of(found[1]->values(), found[1]->values() + count, is_whole);
  return fits ? found : std::vector<const Output*>();
}

Candidates ssd(const Outputs& outputs, Extent input, double threshold) {
  Candidates found;
  if (is_caffe_ssd(outputs)) {
    const Rows rows(outputs[0]);
    for (int64_t i = 0; i < rows.count; ++i) {
      if (rows(i, 0) == 0) add_picked(found, rows(i, 1), rows(i, 2), in_pixels(rows.corners(i, 3), input), threshold);
    }
    return found;
  }
  const std::vector<const Output*> parts = ssd_outputs(outputs);
  expect(!parts.empty(), "expected boxes, classes, scores and a count, or rows of seven");
  const Rows boxes(*parts[0]);
  for (int64_t i = 0; i < boxes.count && static_cast<float>(i) < *parts[3]->values(); ++i) {
    add_picked(found, parts[1]->values()[i], parts[2]->values()[i],
               in_pixels({boxes(i, 1), boxes(i, 0), boxes(i, 3), boxes(i, 2)}, input), threshold);
  }
  return found;
}

std::pair<Rows, Rows> boxes_and_scores(const Outputs& outputs) {
  expect(outputs.size() == 2, "expected two outputs, for boxes and scores");
  const bool boxes_lead = outputs[0].size(-1) == 4 && outputs[1].name.find("box") == std::string::npos;
  const Rows boxes(outputs[boxes_lead ? 0 : 1]);
  Rows scores(outputs[boxes_lead ? 1 : 0]);
  if (scores.count != boxes.count) scores.transpose();
  expect(boxes.width == 4 && scores.count == boxes.count, "expected four numbers and a row of scores for each box");
  return {boxes, scores};
}

/// Corners from 0 to 1, and scores of which the first is the background's if there are several.
Candidates plain_boxes(const Outputs& outputs, Extent input, double threshold) {
  const auto parts = boxes_and_scores(outputs);
  const Rows& boxes = parts.first;
  int64_t inverted = 0;
  for (int64_t i = 0; i < boxes.count; ++i) inverted += boxes(i, 2) < boxes(i, 0) || boxes(i, 3) < boxes(i, 1) ? 1 : 0;
  expect(inverted * 10 <= boxes.count, "the boxes are not corners; for UltraFace's offsets use the head ultraface");
  Candidates found;
  add_classes(found, parts.second, parts.second.width > 1 ? 1 : 0, threshold,
              [&](int64_t i) { return in_pixels(boxes.corners(i, 0), input); });
  return found;
}

/// Offsets from UltraFace's square priors, which its Caffe files leave undecoded.
Candidates ultraface(const Outputs& outputs, Extent input, double threshold) {
  const auto parts = boxes_and_scores(outputs);
  const Rows& offsets = parts.first;
  const std::vector<double> sides[] = {{10, 16, 24}, {32, 48}, {64, 96}, {128, 192, 256}};
  std::vector<Cell> priors;  // Centres and sides, in pixels.
  for (int level = 0; level < 4; ++level) {
    const double stride = 8 << level;
    const double columns = std::ceil(static_cast<double>(input.width) / stride);
    const double rows = std::ceil(static_cast<double>(input.height) / stride);
    for (const Cell& cell : grid(input, static_cast<int64_t>(columns * rows), 8 << level)) {
      for (const double side : sides[level]) {
        priors.push_back({(cell.x + 0.5) * static_cast<double>(input.width) / columns,
                          (cell.y + 0.5) * static_cast<double>(input.height) / rows, side});
      }
    }
  }
  expect(std::ssize(priors) == offsets.count, "expected {} boxes", priors.size());
  Candidates found;
  add_classes(found, parts.second, 1, threshold, [&](int64_t i) {
    const double width = std::min(priors[i].stride, static_cast<double>(input.width));
    const double height = std::min(priors[i].stride, static_cast<double>(input.height));
    return around(priors[i].x + 0.1 * offsets(i, 0) * width, priors[i].y + 0.1 * offsets(i, 1) * height,
                  std::exp(0.2 * offsets(i, 2)) * width, std::exp(0.2 * offsets(i, 3)) * height);
  });
  return found;
}

/// The mean of a distribution over distances, which is given as logits.
double expected_distance(const Rows& rows, int64_t row, int64_t side) {
  const int64_t bins = rows.width / 4;
  double sum = 0;
  double moment = 0;
  for (int64_t i = 0; i < bins; ++i) {
    const double weight = std::exp(rows(row, side * bins + i) - rows(row, side * bins));
    sum += weight;
    moment += weight * static_cast<double>(i);
  }
  return moment / sum;
}

/// PaddleDetection exports picked rows of six, or boxes with scores, or the scores and then the distances of each map.
Candidates picodet(const Outputs& outputs, Extent input, double threshold) {
  Candidates found;
  if (outputs[0].tensor.rank() == 2 && outputs[0].size(-1) == 6) {
    const Rows rows(outputs[0]);
    for (int64_t i = 0; i < rows.count; ++i) add_picked(found, rows(i, 0), rows(i, 1), rows.corners(i, 2), threshold);
    return found;
  }
  if (outputs.size() == 2) {
    const auto parts = boxes_and_scores(outputs);
    add_classes(found, parts.second, 0, threshold, [&](int64_t i) { return parts.first.corners(i, 0); });
    return found;
  }
  const size_t levels = outputs.size() / 2;
  expect(outputs.size() % 2 == 0 && levels <= 5, "expected scores and distances for each feature map");
  for (size_t level = 0; level < levels; ++level) {
    const Rows scores(outputs[level]);
    const Rows distances(outputs[levels + level]);
    expect(distances.count == scores.count && distances.width > 0 && distances.width % 4 == 0,
           "expected the scores of all feature maps, and then their distances");
    const std::vector<Cell> cells = grid(input, scores.count, 8 << level);
    add_classes(found, scores, 0, threshold, [&](int64_t i) {
      const auto edge = [&](double cell, int64_t side) {
        return (cell + 0.5 + (side < 2 ? -1 : 1) * expected_distance(distances, i, side)) * cells[i].stride;
      };
      return Box{edge(cells[i].x, 0), edge(cells[i].y, 1), edge(cells[i].x, 2), edge(cells[i].y, 3)};
    });
  }
  return found;
}

Candidates yunet(const Outputs& outputs, Extent input, double threshold) {
  Candidates found{.classes = 1};
  for (const int stride : {8, 16, 32}) {
    const auto part = [&](std::string_view kind, int64_t width, int64_t count) {
      const Output* output = named(outputs, fmt::format("{}_{}", kind, stride));
      expect(output != nullptr && output->size(-1) == width && (count < 0 || output->size(-2) == count),
             "expected {}_{} with {} numbers for each cell", kind, stride, width);
      return Rows(*output);
    };
    const Rows classes = part("cls", 1, -1);
    const Rows objects = part("obj", 1, classes.count);
    const Rows boxes = part("bbox", 4, classes.count);
    const Rows marks = part("kps", 10, classes.count);
    const std::vector<Cell> cells = grid(input, classes.count, stride);
    for (int64_t i = 0; i < classes.count; ++i) {
      const double score = std::sqrt(std::clamp(classes(i, 0), 0.0, 1.0) * std::clamp(objects(i, 0), 0.0, 1.0));
      if (!(score >= threshold)) continue;
      Finding face{.index = 0, .score = score, .box = from_cell(cells[i], boxes, i)};
      for (int k = 0; k < 10; k += 2)
        face.points.push_back({(cells[i].x + marks(i, k)) * stride, (cells[i].y + marks(i, k + 1)) * stride});
      found.findings.push_back(std::move(face));
    }
  }
  return found;
}

/// Rows of a centre and a size, perhaps an objectness, and from `first` on the scores of the classes.
Candidates yolo(const Rows& rows, int64_t first, const std::vector<Cell>& cells, Extent input, double threshold) {
  expect(rows.width > first, "expected a box and scores in each row");
  // Centres cover the whole input, so their range shows the fractions that exports to TFLite have.
  const bool is_normalized = rows.largest(0) <= 2;
  Candidates found{.classes = rows.width - first};
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t index = rows.best(i, first);
    const double score = rows(i, first + index) * (first == 5 ? rows(i, 4) : 1);
    if (!(score >= threshold)) continue;
    expect(score <= 1.01, "a score is {}", score);
    const Box box = around(rows(i, 0), rows(i, 1), rows(i, 2), rows(i, 3));
    found.findings.push_back({.index = index,
                              .score = score,
                              .box = !cells.empty()  ? from_cell(cells[i], rows, i)
                                     : is_normalized ? in_pixels(box, input)
                                                     : box});
  }
  return found;
}

Candidates yolov5(const Outputs& outputs, Extent input, double threshold) {
  return yolo(Rows(outputs[0]), 5, {}, input, threshold);
}

Candidates yolov8(const Outputs& outputs, Extent input, double threshold) {
  expect(outputs.size() == 1, "expected one output");
  Rows rows(outputs[0]);
  if (rows.width != 6) {
    rows.transpose();
    return yolo(rows, 4, {}, input, threshold);
  }
  Candidates found;  // An end-to-end export has picked its boxes.
  const bool is_normalized = rows.largest(2) <= 2;
  for (int64_t i = 0; i < rows.count; ++i) {
    const Box box = rows.corners(i, 0);
    add_picked(found, rows(i, 5), rows(i, 4), is_normalized ? in_pixels(box, input) : box, threshold);
  }
  return found;
}

/// An export may have decoded the boxes already. Its centres then span the input, which offsets in cells never do.
Candidates yolox(const Outputs& outputs, Extent input, double threshold) {
  const Rows rows(outputs[0]);
  const bool is_decoded = rows.width > 0 && rows.largest(0) > 0.75 * static_cast<double>(input.width);
  return yolo(rows, 5, is_decoded ? std::vector<Cell>() : grid(input, rows.count), input, threshold);
}

constexpr Head kHeads[] = {{"ssd", ssd},         {"yunet", yunet},   {"boxes", plain_boxes}, {"ultraface", ultraface},
                           {"picodet", picodet}, {"yolov5", yolov5}, {"yolov8", yolov8},     {"yolox", yolox}};

}  // namespace

std::span<const Head> heads() { return kHeads; }

const Head* recognize_head(const Outputs& outputs) {
  if (is_caffe_ssd(outputs) || !ssd_outputs(outputs).empty()) return &kHeads[0];
  return named(outputs, "kps_8") != nullptr ? &kHeads[1] : nullptr;
}

}  // namespace ferrule::tasks

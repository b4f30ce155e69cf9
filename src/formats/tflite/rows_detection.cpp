#include "formats/detection_postprocess.h"
#include "formats/tflite/table.h"
#include "ops/detection.h"
#include "ops/movement.h"

namespace ferrule::tflite {
namespace {

/// Takes boxes, scores, the most to keep, two thresholds, and in the soft form a sigma. Results are padded with zeros.
Values non_max_suppression(Reader& n, bool is_soft) {
  const Dim most = n.size(2);
  // Here an overlap that equals the threshold also suppresses.
  const Value just_under = n.input(3) * (1 - 0x1p-24) - 0x1p-126;
  const Detections kept = suppress(ordered_corners(with_rank(n.input(0), 3)), with_rank(n.input(1), 3), just_under,
                                   n.input(4), {.most_per_class = most}, is_soft ? Operand(n.input(5)) : Operand(0.0));
  const auto padded = [&](Value rows) { return reshape(pad_per_image(rows, kept, most), {most}); };
  const Value count = reshape(kept.counts, {});
  return is_soft ? Values{padded(kept.indices), padded(kept.scores), count} : Values{padded(kept.indices), count};
}

constexpr Row kRows[] = {
    {"NON_MAX_SUPPRESSION_V4", 0, [](Reader& n) { return non_max_suppression(n, false); }},
    {"NON_MAX_SUPPRESSION_V5", 0, [](Reader& n) { return non_max_suppression(n, true); }},
    {"TFLite_Detection_PostProcess", 0,
     [](Reader& n) {
       Attributes options = n.custom_options();
       return detection_postprocess(n.real(0), n.real(1), n.real(2), options);
     }},
};

}  // namespace

Rows detection_rows() { return kRows; }

}  // namespace ferrule::tflite

#pragma once

#include "formats/attributes.h"
#include "ir/builder.h"

namespace ferrule {

/// TFLite_Detection_PostProcess, the head of an SSD in TFLite files and in the TensorFlow graphs that they are made
/// from. Takes encodings [1, anchors, 4 or more], scores [1, anchors, background and classes] and the anchors, and
/// gives boxes, classes, scores and their number.
Values detection_postprocess(Value encodings, Value all_scores, Value anchors, Attributes& options);

}  // namespace ferrule

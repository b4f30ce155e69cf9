"""Reads the line of printed digits in a picture.

python examples/read_digits.py [PICTURE]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import ferrule

HERE = Path(__file__).parent
HEIGHT = 32

path = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "digits.png"
picture = Image.open(path).convert("L")
picture = picture.resize((picture.width * HEIGHT // picture.height, HEIGHT))
pixels = np.asarray(picture, np.float32)[None, None] / 255

model = ferrule.load(HERE / "digits.onnx")
(probabilities,) = model.run({"picture": pixels})["probabilities"]

# Each column of the picture votes for a character, or for the gap between two, which is class 0.
alphabet = ["", *model.metadata["alphabet"]]
text = "".join(alphabet[index] for index, _ in itertools.groupby(probabilities.argmax(axis=1)))
print(f"{path.name} reads {text}")

"""Trains digits.onnx, which reads a line of printed digits, and draws digits.png.

Needs torch, onnxscript, pillow and matplotlib. The lines are drawn here, in the DejaVu, STIX and Computer Modern fonts
that Matplotlib ships. digits.png is in Pillow's own font, Aileron, which the network never sees.
"""

import random
from pathlib import Path

import matplotlib
import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

HERE = Path(__file__).parent
ALPHABET = "0123456789.-"
HEIGHT, WIDTH, LENGTH = 32, 112, 5
STEPS, BATCH = 3000, 16
FONTS = ["DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold"]
FONTS += ["DejaVuSans-Oblique", "STIXGeneral", "STIXGeneralBol", "cmss10", "cmtt10", "cmr10", "cmb10"]


class Reader(nn.Module):
    """Scores each class for every fourth column of a grey picture of any width."""

    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, kernel: tuple[int, int], **options: object) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, **options), nn.BatchNorm2d(outputs), nn.ReLU())

        self.layers = nn.Sequential(
            block(1, 12, (5, 5), stride=2, padding=2),
            block(12, 24, (3, 3), stride=2, padding=1),
            block(24, 32, (3, 3), padding=1),
            nn.MaxPool2d((4, 1)),
            block(32, 32, (2, 3), padding=(0, 1)),
            nn.Conv2d(32, 1 + len(ALPHABET), 1),
        )

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        return self.layers(picture).squeeze(2).transpose(1, 2)


def draw(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, size: tuple[int, int]) -> Image.Image:
    """Returns dark text on light paper, a little tilted and off centre."""
    picture = Image.new("L", size, paper := random.randint(170, 255))
    x, y = (side / 2 + random.uniform(-0.1, 0.1) * size[1] for side in size)
    ImageDraw.Draw(picture).text((x, y), text, random.randint(0, 90), font, anchor="mm")
    return picture.rotate(random.uniform(-2, 2), Image.Resampling.BILINEAR, fillcolor=paper)


def train() -> Reader:
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", size) for name in FONTS for size in range(18, 30)]
    straight = nn.functional.affine_grid(torch.eye(2, 3)[None], [1, 1, HEIGHT, WIDTH], align_corners=False)
    reader = Reader()
    optimiser = torch.optim.AdamW(reader.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=STEPS)
    for step in range(1, STEPS + 1):
        labels = torch.randint(len(ALPHABET), (BATCH, LENGTH))
        lines = [draw("".join(ALPHABET[i] for i in row), random.choice(fonts), (WIDTH, HEIGHT)) for row in labels]
        pictures = torch.tensor(np.array(lines))[:, None] / 255
        # Bending the lines a little teaches the network more fonts than it is shown.
        bends = nn.functional.interpolate(torch.randn(BATCH, 2, 5, 14), (HEIGHT, WIDTH), mode="bilinear")
        grid = straight + bends.permute(0, 2, 3, 1) * torch.tensor([2 / WIDTH, 2 / HEIGHT])
        pictures = nn.functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
        scores = reader(pictures + random.uniform(0, 0.08) * torch.randn_like(pictures)).log_softmax(2).transpose(0, 1)
        loss = nn.functional.ctc_loss(scores, labels + 1, [len(scores)] * BATCH, [LENGTH] * BATCH)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    return reader


def export(reader: Reader, path: Path) -> None:
    model = torch.onnx.export(
        nn.Sequential(reader, nn.Softmax(2)).eval(),
        (torch.zeros(1, 1, HEIGHT, WIDTH),),
        input_names=["picture"],
        output_names=["probabilities"],
        dynamic_shapes=[{3: "width"}],
        verbose=False,
    ).model_proto
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info]:
        part.ClearField("metadata_props")  # Stack traces, with this computer's paths.
    onnx.helper.set_model_props(model, {"alphabet": ALPHABET})
    onnx.save(model, path)


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    draw("3.14159265", ImageFont.load_default(72), (460, 96)).save(HERE / "digits.png")
    export(train(), HERE / "digits.onnx")

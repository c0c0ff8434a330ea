"""Published architectures, as the package `transformers` builds them, with random weights.

The zoo's generators (`zoo.py`) imitate real models in a few layers. These are the real ones, cut
down in depth or in the size of their input. Each joins the zoo's family that it resembles, so that
a split which holds out a family holds out its real members too.

Their graphs ship with the timings. So `transformers` is needed only to export them again.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from surrogatebook.studies.tensor.zoo import randomise_batch_statistics
from surrogatelib.core.errors import MissingToolError

VOCABULARY = 1000


class Architecture(NamedTuple):
    """A model of `transformers`.

    Fields:
        model_type: Its name there.
        input_shape: The shape of its images, or with two axes, of its token ids.
        options: How its configuration differs from the published one.
    """

    model_type: str
    input_shape: tuple[int, ...]
    options: dict[str, Any]

    def make(self) -> tuple[nn.Module, tuple[Tensor]]:
        """Build the module, in evaluation mode, and a random argument to call it with."""
        try:
            from transformers import AutoConfig, AutoModel
        except ImportError:
            message = "transformers is needed; install it: pip install '.[architectures]'"
            raise MissingToolError(message) from None
        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = AutoModel.from_config(AutoConfig.for_model(self.model_type, **self.options))
            randomise_batch_statistics(model)
            if len(self.input_shape) == 2:
                argument = torch.randint(VOCABULARY, self.input_shape)
            else:
                argument = torch.randn(self.input_shape)
        return FirstResult(model).eval(), (argument,)


class FirstResult(nn.Module):
    """Keeps only the first of a module's results, such as a transformer's last hidden states."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        """The first result."""
        return self.model(x)[0]


def text_model(model_type: str, tokens: tuple[int, int], width: int, **more: Any) -> Architecture:
    """A transformer of two layers and four heads, on token ids of the shape (batch, length)."""
    options = {
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "use_cache": False,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    return Architecture(model_type, tokens, options | more)


def image_model(model_type: str, side: int, **options: Any) -> Architecture:
    """A model of one square colour image."""
    return Architecture(model_type, (1, 3, side, side), options)


_ONE_BLOCK_A_STAGE = [1, 1, 1, 1]

# None has the sizes of a model in `benchmarks/tensor_models.py`.
ARCHITECTURES = {
    "resnet-bottleneck": image_model("resnet", 128, depths=[2, 1, 1, 1]),
    "resnet-regnet": image_model(
        "regnet", 160, depths=[1, 1, 2, 1], hidden_sizes=[48, 104, 208, 440], groups_width=8
    ),
    "resnet-bit": image_model(
        "bit", 96, depths=_ONE_BLOCK_A_STAGE, hidden_sizes=[128, 256, 512, 1024]
    ),
    "mobile-v1": image_model("mobilenet_v1", 128, depth_multiplier=0.75),
    "mobile-v2": image_model("mobilenet_v2", 160, depth_multiplier=0.5),
    "mobile-efficientnet": image_model(
        "efficientnet", 144, width_coefficient=1.0, depth_coefficient=0.5, hidden_dim=1280
    ),
    "mixer-convnext": image_model(
        "convnext", 128, depths=_ONE_BLOCK_A_STAGE, hidden_sizes=[64, 128, 256, 512]
    ),
    "mixer-convnextv2": image_model(
        "convnextv2", 160, depths=_ONE_BLOCK_A_STAGE, hidden_sizes=[48, 96, 192, 384]
    ),
    "mixer-poolformer": image_model("poolformer", 128, depths=_ONE_BLOCK_A_STAGE),
    "mixer-focalnet": image_model(
        "focalnet", 96, depths=_ONE_BLOCK_A_STAGE, embed_dim=48, image_size=96
    ),
    "attention-roberta": text_model("roberta", (2, 48), width=192),
    "attention-albert": text_model("albert", (4, 32), width=96, embedding_size=64),
    "attention-neox": text_model("gpt_neox", (1, 96), width=256),
    "attention-qwen2": text_model("qwen2", (1, 40), width=320, num_key_value_heads=2),
    "attention-deit": image_model(
        "deit",
        160,
        image_size=160,
        hidden_size=256,
        intermediate_size=1024,
        num_hidden_layers=2,
        num_attention_heads=4,
    ),
    "attention-swin": image_model(
        "swin", 112, image_size=112, embed_dim=48, depths=[2, 2], num_heads=[3, 6]
    ),
}

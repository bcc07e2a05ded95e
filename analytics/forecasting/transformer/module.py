"""The architecture of the buoy paper's section 2, and its conversion to and from `Weights`."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from analytics.core.arrays import Floats
from analytics.core.settings import TransformerConfig
from analytics.forecasting.base import Weights
from analytics.forecasting.transformer.sequences import FEATURE_COUNT, TARGET_FEATURE_COUNT

STORED_WEIGHT_KEYS = ("architecture", "parameters")
_MAX_CHUNK_TOKENS = 4096  # keeps the activations in the CPU cache


class TransformerBiLstm(nn.Module):
    """A linear embedding, a Transformer encoder, BiLSTM layers and a linear output."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        # The order of these attributes is the layout of the stored parameter vector.
        self.input_means = nn.Parameter(torch.zeros(FEATURE_COUNT), requires_grad=False)
        self.input_scales = nn.Parameter(torch.ones(FEATURE_COUNT), requires_grad=False)
        self.embedding = nn.Linear(FEATURE_COUNT, config.width)
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    config.width, config.heads, 2 * config.width, dropout=0, batch_first=True
                )
                for _ in range(config.encoders)
            ),
            nn.Dropout(config.dropout),
        )
        self.lstm = nn.LSTM(
            config.width,
            config.units,
            config.layers,
            batch_first=True,
            bidirectional=config.bidirectional,
        )
        direction_count = 2 if config.bidirectional else 1
        self.output = nn.Linear(config.units * direction_count, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` (sequences, tokens, FEATURE_COUNT) to outputs (sequences, tokens)."""
        z_scores = (inputs - self.input_means) / self.input_scales
        hidden_states, _ = self.lstm(self.encoder(self.embedding(z_scores)))
        return self.output(hidden_states)[..., 0]

    @torch.no_grad()
    def initialise_parameters(self, sample: Tensor) -> None:
        """Fit the input normalisation to `sample` (tokens, FEATURE_COUNT), and rescale the layers.

        The initial output is zero, which decodes to linear interpolation. The features of the
        target series start with larger weights than the others.
        """
        self.input_means.copy_(sample.mean(dim=0))
        self.input_scales.copy_(sample.std(dim=0) + 0.2)
        self.embedding.weight[:, :TARGET_FEATURE_COUNT] *= 4
        for name, parameter in self.lstm.named_parameters():
            if name.startswith("weight_ih"):  # the default scale attenuates the input in each layer
                parameter.mul_(2)
        for parameter in self.output.parameters():
            parameter.zero_()

    def predict(self, inputs: Floats) -> Floats:
        """Run `forward` on a NumPy array, in chunks and without gradients."""
        chunks = torch.from_numpy(inputs).split(_MAX_CHUNK_TOKENS // inputs.shape[1])
        with torch.inference_mode():
            return torch.cat([self(chunk.contiguous()) for chunk in chunks]).numpy()

    def to_weights(self) -> Weights:
        """Return the configuration as JSON, and all parameters as one float16 vector."""
        parameters = nn.utils.parameters_to_vector(self.parameters()).detach().half().numpy()
        architecture = np.array(self.config.model_dump_json(by_alias=True))
        return dict(zip(STORED_WEIGHT_KEYS, (architecture, parameters), strict=True))

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Load a module in evaluation mode, leaving torch's random state unchanged."""
        with torch.random.fork_rng(devices=[]):
            module = cls(TransformerConfig.model_validate_json(str(weights["architecture"])))
        parameters = torch.tensor(weights["parameters"]).float()
        nn.utils.vector_to_parameters(parameters, module.parameters())
        return module.eval()

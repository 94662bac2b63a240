"""The auto-encoder of Hmani et al. (2022): the last four rows of their Table A1."""

from torch import Tensor, nn
from torch.nn import functional


def binarise(activations: Tensor) -> Tensor:
    """Equation 3: 1 above zero and 0 elsewhere, with the gradient of the identity."""
    return (activations > 0) + (activations - activations.detach())


class AutoEncoder(nn.Module):
    def __init__(self, dimensions: int, bits: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(dimensions, bits)
        self.decoder = nn.Linear(bits, dimensions)
        # For unit embeddings, torch's own biases would outweigh the weights and fix most bits.
        nn.init.normal_(self.encoder.weight)
        nn.init.zeros_(self.encoder.bias)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Each embedding's bits as 0 or 1, and the unit vector that they decode to."""
        bits = binarise(self.encoder(embeddings).tanh())
        # Centred bits only move the decoder's bias, and spare it learning to cancel their mean.
        return bits, functional.normalize(self.decoder(bits - 0.5))

"""A model's matrix products, from its config.json or its checkpoint, split over GPUs as vLLM and SGLang split them."""

from engine.shapes.models.one_op import main_op, read_layers
from engine.shapes.models.serving import Layer
from engine.shapes.models.source import distinct_models, is_model
from engine.shapes.models.workload import read_model

__all__ = ["Layer", "distinct_models", "is_model", "main_op", "read_layers", "read_model"]

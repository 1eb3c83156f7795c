"""Quantization-aware fine-tuning of a trained model."""

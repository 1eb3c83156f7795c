"""Conversion of ONNX files and scikit-learn estimators to models."""

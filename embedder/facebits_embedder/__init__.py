"""Inference: photos to faces, faces to embeddings, embeddings to codes."""

"""Search speed through `Gallery`, beside FAISS and USearch in the same run."""

"""HTTP: the native API under `/api/v1`, and each cluster's endpoint, which speaks Ray's and ant-ray's protocols."""

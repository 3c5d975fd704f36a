//! Text formats of Go and Kubernetes that both expression languages need.

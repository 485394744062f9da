# NVIDIA DeepLearningExamples issue 830: a kernel built for width 128 was run at 64.
# The data is not at fault, and the bottom MLP does match the width.
version: 1
model:
  kind: dlrm
  embedding_dim: 64
  bottom_mlp_sizes: [512, 256, 64]
  embedding_type: joint_fused  # fix: joint_sparse

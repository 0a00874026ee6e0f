// Inference with boosted decision trees: a thread walks every tree for one sample, whose features are in a row.

constexpr int kNodesPerTree = 511;

struct TreeNode {
    int feature;  // negative in a leaf
    float value;  // the threshold, or a leaf's score
    int left, right;
};

__global__ void PredictKernel(const TreeNode *nodes, int num_trees, const float *samples, int num_samples, int num_features, float *probability) {
    const int row = blockDim.x * blockIdx.x + threadIdx.x;
    if (row >= num_samples) return;
    const float *features = samples + static_cast<size_t>(row) * num_features;
    float margin = 0.0f;
    for (int t = 0; t < num_trees; ++t) {
        const TreeNode *tree = nodes + t * kNodesPerTree;
        TreeNode node = tree[0];
        while (node.feature >= 0) {
            const float x = features[node.feature];
            node = tree[isnan(x) || x < node.value ? node.left : node.right];
        }
        margin += node.value - 0.5f;
    }
    probability[row] = 1.0f / (1.0f + expf(-margin));
}

// The last level of a tree is leaves, and from the fourth on so is any node that drew a negative feature.
__device__ bool IsLeaf(int index, int feature) { return index >= kNodesPerTree / 2 || (index >= 7 && feature < 0); }

extern "C" __global__ void make_trees(const int *features, const float *values, TreeNode *nodes) {
    const int i = threadIdx.x, at = blockIdx.x * kNodesPerTree + i;
    nodes[at] = {IsLeaf(i, features[at]) ? -1 : abs(features[at]), values[at], 2 * i + 1, 2 * i + 2};
}

// The expected result, from the numbers that the trees were made of.
extern "C" __global__ void reference(const int *features, const float *values, int trees, const float *samples, int n, int width, float *out) {
    const int row = blockDim.x * blockIdx.x + threadIdx.x;
    if (row >= n) return;
    float sum = 0;
    for (int t = 0; t < trees; t++, features += kNodesPerTree, values += kNodesPerTree) {
        int i = 0;
        while (!IsLeaf(i, features[i])) i = 2 * i + 1 + (samples[row * width + abs(features[i])] >= values[i]);
        sum += values[i];
    }
    out[row] = 0.5f + 0.5f * tanhf((sum - 0.5f * trees) / 2);
}

/* The sums of $nodes nodes, from value[$start] on. Each row holds the weights on one source. */
static const $place_type sources_$index[$rows] = {
$places
};
static const float biases_$index[$width] = {
$biases
};
static const float weights_$index[$rows][$width] = {
$weights
};

static inline void sum_layer_$index(float *value)
{
    float sum[$width];
    for (int i = 0; i < $width; i++) sum[i] = biases_$index[i];
    for (int row = 0; row < $rows; row++) {
        const float source = value[sources_$index[row]];
        UNROLLED
        for (int i = 0; i < $width; i++) sum[i] += weights_$index[row][i] * source;
    }
    for (int i = 0; i < $nodes; i++) value[$start + i] = sum[i];
}


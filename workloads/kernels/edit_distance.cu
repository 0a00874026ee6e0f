// A spelling checker's search: Levenshtein's recurrence, a thread to a word.

constexpr int kLongest = 24;

extern "C" __global__ void distances(const char *letters, const unsigned char *lengths, const char *query, int query_length, int *out, int words) {
    int w = blockIdx.x * blockDim.x + threadIdx.x;
    if (w >= words) return;
    const char *word = letters + w * kLongest;
    int length = lengths[w], row[kLongest + 1];
    for (int j = 0; j <= length; j++) row[j] = j;
    for (int i = 1; i <= query_length; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= length; j++) {
            int above = row[j];
            row[j] = min(min(above, row[j - 1]) + 1, diagonal + (word[j - 1] != query[i - 1]));
            diagonal = above;
        }
    }
    out[w] = row[length];
}

// The expected result, by Myers's bit-parallel method.
extern "C" __global__ void reference(const char *letters, const unsigned char *lengths, const char *query, int query_length, int *out, int words) {
    int w = blockIdx.x * blockDim.x + threadIdx.x, score = query_length;
    if (w >= words) return;
    unsigned plus = ~0u, minus = 0;
    for (int j = 0; j < lengths[w]; j++) {
        unsigned equal = 0;
        for (int i = 0; i < query_length; i++) equal |= (query[i] == letters[w * kLongest + j]) << i;
        unsigned same = (((equal & plus) + plus) ^ plus) | equal | minus, up = minus | ~(same | plus), down = plus & same;
        score += (up >> (query_length - 1) & 1) - (down >> (query_length - 1) & 1);
        up = up << 1 | 1;
        plus = down << 1 | ~(same | up), minus = up & same;
    }
    out[w] = score;
}

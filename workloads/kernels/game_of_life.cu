// A generation of Conway's Life on a torus, with 64 cells to a word and adders made of logic.

using Cells = unsigned long long;

extern "C" __global__ void generation(const Cells *in, Cells *out, int words, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    Cells ones = 0, twos = 0, crowded = 0;
    const auto add = [&](Cells neighbours) {
        const Cells carry = ones & neighbours;
        ones ^= neighbours;
        crowded |= twos & carry;
        twos ^= carry;
    };
    for (int dy = -1; dy <= 1; dy++) {
        const Cells *row = in + (y + dy + height) % height * words;
        add(row[x] << 1 | row[(x + words - 1) % words] >> 63);
        add(row[x] >> 1 | row[(x + 1) % words] << 63);
        if (dy != 0) add(row[x]);
    }
    out[y * words + x] = twos & ~crowded & (ones | in[y * words + x]);
}

// The first rows of the result, a cell at a time.
extern "C" __global__ void reference(const unsigned *in, unsigned *out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    const auto alive = [=](int x, int y) { return in[y * (width / 32) + x / 32] >> x % 32 & 1; };
    int count = 0;
    for (int k = 0; k < 9; k++) count += alive((x + k % 3 - 1 + width) % width, (y + k / 3 - 1 + height) % height);
    const unsigned word = __ballot_sync(0xffffffffu, count == 3 || (count == 4 && alive(x, y)));
    if (x % 32 == 0) out[(y * width + x) / 32] = word;
}
